"""Shares independent pieces of work among as many threads as torch may use."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Piece = TypeVar("Piece")

# Each thread holds its own buffers and the GIL for a few percent of its time.
MAX_THREADS = 16


@contextmanager
def single_threaded() -> Iterator[None]:
    """For runs of small operations, on which torch's threads only spin."""
    allowed = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(allowed)


def share_out(pieces: Sequence[Piece], work: Callable[[Iterator[Piece]], None]) -> None:
    """Call `work` once on each thread, with an iterator that hands every piece out once.

    The pieces are too small for torch to split each operation well, and its threads would spin
    on a busy machine. So every thread takes whole pieces, and runs torch single-threaded.
    """
    threads = min(torch.get_num_threads(), len(pieces), MAX_THREADS)
    if threads <= 1:
        with torch.inference_mode():
            work(iter(pieces))
        return

    waiting = deque(pieces)

    def take() -> Iterator[Piece]:
        while True:
            try:
                yield waiting.popleft()
            except IndexError:
                return

    def run() -> None:
        torch.set_num_threads(1)
        with torch.inference_mode():
            work(take())

    # A worker's setting becomes the default for later threads, so it has to be put back.
    with single_threaded(), ThreadPoolExecutor(threads) as executor:
        try:
            for thread in [executor.submit(run) for _ in range(threads)]:
                thread.result()
        finally:
            waiting.clear()
