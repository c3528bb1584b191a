"""Starting the user's command, and turning the findings of `--check` into an exit status."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import IO

FINDINGS_STATUS = 66  # as ThreadSanitizer's
NOT_EXECUTABLE = 126
NOT_FOUND = 127
POLL_SECONDS = 0.2
FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def launch(command: Sequence[str], environment: Mapping[str, str]) -> int:
    try:
        if environment.get("ACL_SIM_CHECK") == "1":
            return _run_checked(command, environment)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # the command would inherit Python's choice
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        print(f"acl-sim: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE


class Findings:
    """Shows what the job's processes append to one file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.kinds: Counter[str] = Counter()
        self._file = file
        self._unfinished = b""

    def show_new(self) -> None:
        *complete, self._unfinished = (self._unfinished + self._file.read()).split(b"\0")
        for finding in complete:
            text = finding.decode(errors="replace")
            self.kinds[text.partition(":")[0]] += 1
            print(f"acl-sim: {text}", file=sys.stderr)


def _run_checked(command: Sequence[str], environment: Mapping[str, str]) -> int:
    with tempfile.NamedTemporaryFile("rb", prefix="acl-sim-findings-") as file:
        findings = Findings(file)
        child_environment = {**environment, "ACL_SIM_FINDINGS": file.name}
        status = _wait(subprocess.Popen(command, env=child_environment, close_fds=False), findings)
    if not findings.kinds:
        return status
    counts = ", ".join(f"{kind} ({count})" for kind, count in findings.kinds.most_common())
    print(f"acl-sim: --check found: {counts}", file=sys.stderr)
    return status or FINDINGS_STATUS


def _wait(child: subprocess.Popen[bytes], findings: Findings) -> int:
    watched = {signal.SIGCHLD, *FORWARDED_SIGNALS}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    while child.poll() is None:
        received = signal.sigtimedwait(watched, POLL_SECONDS)
        # A terminal's Ctrl-C has no sender, and has reached the child already.
        if received and received.si_signo != signal.SIGCHLD and received.si_pid:
            child.send_signal(received.si_signo)
        findings.show_new()
    signal.pthread_sigmask(signal.SIG_SETMASK, previous)
    findings.show_new()
    return child.returncode if child.returncode >= 0 else 128 - child.returncode
