"""Running a suite for `qualify` in a process of its own, so that none can take the others down."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import psutil

from accel_testkit.command.registry import load_suite
from accel_testkit.command.signals import run_until_stopped
from accel_testkit.command.suite_command import Order, run_order
from accel_testkit.errors import Exit
from accel_testkit.node.processes import ProcessTree

POLL_SECONDS = 0.2
# For a suite that was told to stop, to end its workers and save its results.
STOP_SECONDS = 30.0
_BOOTSTRAP = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from accel_testkit.qualify.suite_process import main; main()"
)
_STUCK = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_DISK_SLEEP)


def run_in_process(
    name: str,
    order: Order,
    environment: Mapping[str, str],
    stuck_seconds: float,
    stop: threading.Event,
) -> int:
    """The suite limits its own cases, so this gives up only on a process that stands still."""
    ours, theirs = Pipe()
    with ours, theirs:
        command = [sys.executable, "-c", _BOOTSTRAP, name, str(theirs.fileno())]
        tree = ProcessTree(command, environment, sys.stdout.buffer, [theirs.fileno()])
        ours.send(order)
    try:
        with contextlib.suppress(psutil.Error):
            _watch(tree.root, stuck_seconds, stop)
        tree.root.terminate()
        return tree.root.wait(STOP_SECONDS if stop.is_set() else POLL_SECONDS)
    except subprocess.TimeoutExpired:
        return Exit.CANNOT_RUN
    finally:
        tree.kill()


def _watch(child: subprocess.Popen[bytes], stuck_seconds: float, stop: threading.Event) -> None:
    process = psutil.Process(child.pid)
    last_moved = time.monotonic()
    while child.poll() is None and not stop.is_set():
        if process.status() not in _STUCK:
            last_moved = time.monotonic()
        elif time.monotonic() - last_moved > stuck_seconds:
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(POLL_SECONDS)


def main() -> None:
    name, descriptor = sys.argv[1:]
    with Connection(int(descriptor)) as channel:
        order: Order = channel.recv()
    sys.exit(run_until_stopped(name, lambda stop: run_order(load_suite(name), order, stop)))
