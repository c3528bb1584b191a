"""Child processes that cannot outlive their parent, however it ends."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from typing import IO

import psutil

# Reads until the parent's end of the pipe closes, which even SIGKILL brings about.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$1"'


class ProcessTree:
    """A process and all that it starts."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: IO[bytes],
        pass_fds: Sequence[int] = (),
    ) -> None:
        # Finds descendants that left the process group, as those of MPI launchers do.
        self._tag = f"ACCEL_TESTKIT_TREE_{uuid.uuid4().hex}"
        self.root = subprocess.Popen(
            command,
            env={**environment, self._tag: "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(self.root.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def kill(self) -> None:
        self._watchdog.communicate()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if self._tag in process.environ():
                    process.kill()
        self.root.wait()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
