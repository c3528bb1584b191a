"""How rank 0 of `qualify` learns, through the shared folder, that the other ranks have finished.

Rank 0 publishes a token, and the others repeat it. So no clocks are compared, and what an earlier
job left in the folder is never taken for this one's.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from accel_testkit.files import write_atomically
from accel_testkit.reports.folder import writing_to

BEAT_SECONDS = 2.0
POLL_SECONDS = 0.2
_DONE = "done"


class Rendezvous:
    def __init__(self, out: Path, wait_seconds: float, stop: threading.Event) -> None:
        self._folder = out / ".ranks"
        self._token = self._folder / "token"
        self._wait_seconds = wait_seconds
        self._stop = stop

    @contextlib.contextmanager
    def leading(self) -> Iterator[None]:
        with writing_to(self._folder):
            write_atomically(self._token, uuid.uuid4().hex)
        try:
            yield
        finally:
            self._token.unlink(missing_ok=True)

    @contextlib.contextmanager
    def following(self, rank: int) -> Iterator[None]:
        """Show signs of life while the block runs, and then say that it has ended."""
        finished = threading.Event()

        def beat() -> None:
            for count in itertools.count():
                self._announce(rank, str(count))
                if finished.wait(BEAT_SECONDS):
                    return

        heart = threading.Thread(target=beat)
        heart.start()
        try:
            yield
        finally:
            finished.set()
            heart.join()
            deadline = time.monotonic() + self._wait_seconds
            while not _read(self._token) and time.monotonic() < deadline:
                if self._stop.wait(POLL_SECONDS):
                    break
            self._announce(rank, _DONE)

    def wait_for_ranks(self, count: int) -> list[int]:
        """The ranks of this job that were heard from, once each has ended or fallen silent."""
        token = _read(self._token)
        states = dict.fromkeys(range(1, count), "")
        last_heard = dict.fromkeys(states, time.monotonic())
        while last_heard:
            for rank in list(last_heard):
                their_token, _, state = _read(self._folder / str(rank)).partition(" ")
                if their_token == token and state != states[rank]:
                    states[rank], last_heard[rank] = state, time.monotonic()
                is_silent = time.monotonic() - last_heard[rank] > self._wait_seconds
                if states[rank] == _DONE or is_silent:
                    del last_heard[rank]
            if self._stop.wait(POLL_SECONDS):
                break
        return [0, *(rank for rank, state in states.items() if state)]

    def _announce(self, rank: int, state: str) -> None:
        with contextlib.suppress(OSError):  # rank 0 then reports this rank as missing
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._folder / str(rank), f"{_read(self._token)} {state}")


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except (OSError, ValueError):
        return ""
