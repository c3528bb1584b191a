"""Running tasks side by side, so that an error in one stops them all."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from accel_testkit.execution.supervisor import POLL_SECONDS, Cancelled


def count_cores() -> int:
    return len(os.sched_getaffinity(0))


def run_side_by_side(
    tasks: Sequence[Callable[[], None]], threads: int, stop: threading.Event
) -> None:
    """Raise the error that stopped the tasks, in preference to those that only say so."""

    def guarded(task: Callable[[], None]) -> None:
        if stop.is_set():
            raise Cancelled
        try:
            task()
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(guarded, task) for task in tasks]
        # With a timeout, since a signal that lands on another thread does not wake this one.
        while wait(futures, POLL_SECONDS).not_done:
            pass
    errors = [error for future in futures if (error := future.exception())]
    causes = [error for error in errors if not isinstance(error, Cancelled)]
    if errors:
        raise (causes or errors)[0]
