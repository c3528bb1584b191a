"""Ending a command in good order, and with the right exit status."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from accel_testkit.errors import CommandError, Exit
from accel_testkit.execution.supervisor import Cancelled
from accel_testkit.reports.terminal import make_console
from accel_testkit.text import printable

# Schedulers warn of a time limit with the last two.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run_until_stopped(name: str, work: Callable[[threading.Event], Exit]) -> int:
    """`work` gets an event that a signal sets."""
    stop = threading.Event()
    with _stopping_on_signals(stop) as signals:
        try:
            status = work(stop)
        except CommandError as error:
            complain(name, error)
            status = error.status
        except Cancelled:
            status = Exit.CANNOT_RUN
    return 128 + signals[0] if signals else status


def complain(name: str, error: CommandError) -> None:
    make_console(stderr=True).out(f"{name}: {printable(str(error))}")


@contextlib.contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[list[int]]:
    """Signals only set a flag, so that none can land in the middle of cleaning up."""
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        received.append(number)
        stop.set()

    previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in previous.items():
        if number != signal.SIGHUP or handler != signal.SIG_IGN:  # respect nohup
            signal.signal(number, handle)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
