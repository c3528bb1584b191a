"""A job that stays up from case to case, as the worker drives it.

Each PE has a socket to the worker. Cases compare notes over it, so that no verdict rests on the
collectives that are being judged.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from .messages import Failure, Finished, Gather, Order, socket_address
from .routes import Route

_POLL_SECONDS = 0.05
# Longer than the launcher gives the PEs that survive a death.
_EXIT_SECONDS = 10.0
_DEFAULTS = {"ROCSHMEM_HEAP_SIZE": str(256 << 20), "OPENBLAS_NUM_THREADS": "1"}
# Not -m, which would put the user's folder on sys.path.
_BOOTSTRAP = (
    "import sys; sys.path[:] = filter(None, sys.path); from {} import main; sys.exit(main())"
)


class JobDied(Exception):
    def __init__(self, what: str, status: int) -> None:
        super().__init__(f"{what}, and the job ended with status {status}")
        self.status = status


class Crew(ExitStack):
    def __init__(self, route: Route, size: int) -> None:
        super().__init__()
        self._route = route
        self._size = size
        self._channels: dict[int, Connection] = {}

    def start(self) -> dict[str, Any]:
        """Returns what PE 0 says of its libraries."""
        # Private to the user. MPI's files go there too, since it leaves them if it is killed.
        scratch = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        listener = self.enter_context(socket.socket(socket.AF_UNIX))
        with socket_address(scratch) as address:
            listener.bind(address)
        listener.listen(self._size)
        self._launch(scratch)
        facts = {}
        while len(self._channels) < self._size:
            if self._job.poll() is not None:
                raise self._death("the PEs did not start")
            if not wait([listener], _POLL_SECONDS):
                continue
            channel = self.enter_context(Connection(listener.accept()[0].detach()))
            try:
                rank, libraries = channel.recv()
            except (EOFError, OSError):
                raise self._death("a PE died as it started") from None
            if rank in self._channels or rank >= self._size:
                raise AssertionError(f"in a job of {self._size}, a stray process is PE {rank}")
            self._channels[rank], facts[rank] = channel, libraries
        self.callback(self._stop)  # before the channels close, which the PEs would report
        return dict(facts[0])

    def run(self, order: Order) -> None:
        """Run a case on every PE. After a failure, the PEs are out of step for good."""
        self._send(order)
        while True:
            messages = self._hear_from_all()
            kinds = {type(message) for message in messages}
            if kinds == {Finished}:
                return
            assert kinds == {Gather}, "some PEs finished the case while others were gathering"
            values = [message.value for message in messages]
            self._send(values if messages[0].to_all else [], first=values)

    def finish(self) -> None:
        self._send(None)
        status = self._job.wait()
        assert status == 0, f"the job ended with status {status} as it finalized"

    def _launch(self, scratch: str) -> None:
        self._job = subprocess.Popen(
            [
                *self._route.prefix,
                *(sys.executable, "-c", _BOOTSTRAP.format("rocshmem4py.launcher")),
                *("-n", str(self._size), "--transport", self._route.transport),
                *(sys.executable, "-c", _BOOTSTRAP.format("rocshmem4py.harness.member"), scratch),
            ],
            env={**_DEFAULTS, **os.environ, **self._route.environment, "TMPDIR": scratch},
            stdin=subprocess.DEVNULL,
        )
        self.callback(self._stop)

    def _stop(self) -> None:
        self._job.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._job.wait(_EXIT_SECONDS)
        self._job.kill()
        self._job.wait()

    def _send(self, message: object, first: object = None) -> None:
        """PE 0 gets `first` instead, if there is one."""
        for rank, channel in self._channels.items():
            with suppress(OSError):  # the next receive finds the death
                channel.send(first if first and rank == 0 else message)

    def _hear_from_all(self) -> list[Any]:
        heard: dict[int, Any] = {}
        while len(heard) < self._size:
            ready = wait(list(self._channels.values()))
            for rank, channel in self._channels.items():
                if channel in ready:
                    heard[rank] = self._receive(rank)
        return [heard[rank] for rank in range(self._size)]

    def _receive(self, rank: int) -> Any:
        try:
            message = self._channels[rank].recv()
        except (EOFError, OSError):
            raise self._death(f"PE {rank} died") from None
        if isinstance(message, Failure):
            print(message.traceback, file=sys.stderr)
            raise AssertionError(f"PE {rank}: {message.reason}")
        return message

    def _death(self, what: str) -> JobDied:
        with suppress(subprocess.TimeoutExpired):
            self._job.wait(_EXIT_SECONDS)
        self._stop()
        return JobDied(what, self._job.returncode)
