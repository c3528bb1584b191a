"""Child processes that cannot outlive their parent, however it ends."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from typing import IO

import psutil

KILL_SECONDS = 10.0
# Reads until the parent's end of the pipe closes, which even SIGKILL brings about. A parent that
# sent no line has died, and cannot clean up.
_WATCHDOG = """
read -r _ && { kill -s KILL -- "-$1"; exit; }
kill -s KILL -- "-$1"
grep -lsF "$2" /proc/[0-9]*/environ | cut -d / -f 3 | while read -r id; do kill -s KILL "$id"; done
[ -z "$3" ] || rm -rf -- "$3"
"""


class ProcessTree:
    """A process and all that it starts."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: IO[bytes] | None,
        pass_fds: Sequence[int] = (),
        scratch: str = "",
        folder: str | None = None,
    ) -> None:
        """With no `output` it shares our terminal. `scratch` is removed if we are killed."""
        # Finds descendants that left the process group, as those of MPI launchers do.
        self._tag = f"ACCEL_TESTKIT_TREE_{uuid.uuid4().hex}"
        self.root = subprocess.Popen(
            command,
            env={**environment, self._tag: "1"},
            stdin=subprocess.DEVNULL if output else None,
            stdout=output,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            cwd=folder,
            start_new_session=True,
        )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(self.root.pid), self._tag, scratch],
            env={"PATH": os.defpath},  # without the tag of a tree that we ourselves are in
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def kill(self, seconds: float = KILL_SECONDS) -> bool:
        """False if the process does not end, as in a call to a sick driver."""
        self._watchdog.communicate(b"\n")
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if self._tag in process.environ():
                    process.kill()
        try:
            self.root.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        return True


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
