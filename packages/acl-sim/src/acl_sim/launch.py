"""Starting the user's command, and turning the findings of `--check` into an exit status."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence

FINDINGS_STATUS = 66  # as ThreadSanitizer's
NOT_EXECUTABLE = 126
NOT_FOUND = 127
FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def launch(command: Sequence[str], environment: Mapping[str, str]) -> int:
    try:
        if environment.get("ACL_SIM_CHECK") == "1":
            return _run_checked(command, environment)
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        print(f"acl-sim: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE


def _run_checked(command: Sequence[str], environment: Mapping[str, str]) -> int:
    # Every process of the job appends to one file, so a finding in a child counts too.
    with tempfile.NamedTemporaryFile("r", prefix="acl-sim-findings-") as file:
        child_environment = {**environment, "ACL_SIM_FINDINGS": file.name}
        status = _wait(subprocess.Popen(command, env=child_environment, close_fds=False))
        findings = Counter(file.read().splitlines())
    if not findings:
        return status
    counts = ", ".join(f"{kind} ({count})" for kind, count in findings.most_common())
    print(f"acl-sim: --check found: {counts}", file=sys.stderr)
    return status or FINDINGS_STATUS


def _wait(child: subprocess.Popen[bytes]) -> int:
    watched = {signal.SIGCHLD, *FORWARDED_SIGNALS}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    while child.poll() is None:
        received = signal.sigwaitinfo(watched)
        # A terminal's Ctrl-C has no sender, and has reached the child already.
        if received.si_signo != signal.SIGCHLD and received.si_pid:
            child.send_signal(received.si_signo)
    signal.pthread_sigmask(signal.SIG_SETMASK, previous)
    return child.returncode if child.returncode >= 0 else 128 - child.returncode
