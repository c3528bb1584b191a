"""Starting the user's command, and turning the findings into an exit status."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, TextIO

from acl_sim.check.findings import Collector
from acl_sim.check.suppressions import Suppressions
from acl_sim.settings import chosen_settings, is_checking

FINDINGS_STATUS = 66  # as ThreadSanitizer's
NOT_EXECUTABLE = 126
NOT_FOUND = 127
POLL_SECONDS = 0.2
FORWARDED_SIGNALS = (
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
)
WATCHED_SIGNALS = (signal.SIGCHLD, *FORWARDED_SIGNALS)
PR_SET_PDEATHSIG = 1


def launch(
    command: Sequence[str], environment: Mapping[str, str], json_file: TextIO | None = None
) -> int:
    try:
        if is_checking(environment):
            return _run_checked(command, environment, json_file)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # the command would inherit Python's choice
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        _say(f"cannot run {command[0]}: {error.strerror}")
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE


class Findings:
    """Shows what the job's processes find, as they find it."""

    def __init__(self, suppressions: Suppressions) -> None:
        self.collector = Collector()
        self.suppressions = suppressions
        self.kinds: Counter[str] = Counter()
        self.records: list[dict[str, Any]] = []
        self._shown: set[str] = set()

    def show_new(self) -> None:
        for finding in self.collector.take():
            reason = self.suppressions.reason_for(finding)
            self.records.append({**asdict(finding), "suppressed": reason})
            # Every rank of a deadlock may report it, in the same words.
            if reason is None and finding.text not in self._shown:
                self._shown.add(finding.text)
                self.kinds[finding.kind] += 1
                _say(finding.text)

    def summarise(self) -> None:
        for entry in self.suppressions.stale():
            _say(f"stale suppression: {entry}")
        if suppressed := sum(record["suppressed"] is not None for record in self.records):
            _say(f"findings suppressed: {suppressed}")
        if self.kinds:
            counts = ", ".join(f"{kind} ({count})" for kind, count in self.kinds.most_common())
            _say(f"--check found: {counts}")

    def write(self, file: TextIO) -> None:
        document = {"format": 1, "findings": self.records, "stale": self.suppressions.stale()}
        try:
            with file:
                json.dump(document, file, indent=2)
        except OSError as error:
            _say(f"cannot write {file.name}: {error.strerror}")


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # the status must still tell, if the log's disk is full
        print(f"acl-sim: {message}", file=sys.stderr, flush=True)


def _run_checked(
    command: Sequence[str], environment: Mapping[str, str], json_file: TextIO | None
) -> int:
    findings = Findings(Suppressions(chosen_settings(environment).get("suppress")))
    child_environment = {**environment, **findings.collector.environment}
    status = _wait(_start(command, child_environment), findings)
    findings.summarise()
    if json_file:
        findings.write(json_file)
    if status < 0:
        return _end_by_signal(-status)
    if status == 0 and findings.kinds:
        return FINDINGS_STATUS
    return status


def _start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """From here on this process takes signals only by waiting for them."""
    prctl = ctypes.CDLL(None).prctl
    inherited_mask = signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED_SIGNALS)

    def prepare_child() -> None:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # that one cannot be forwarded
        signal.pthread_sigmask(signal.SIG_SETMASK, inherited_mask)

    return subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=prepare_child)


def _wait(child: subprocess.Popen[bytes], findings: Findings) -> int:
    while child.poll() is None:
        received = signal.sigtimedwait(WATCHED_SIGNALS, POLL_SECONDS)
        # A terminal's Ctrl-C has no sender, and has reached the child already.
        if received and received.si_signo != signal.SIGCHLD and received.si_pid:
            child.send_signal(received.si_signo)
        findings.show_new()
    findings.show_new()
    return child.returncode


def _end_by_signal(number: int) -> int:
    """As the command did, so that a shell or a scheduler sees the same."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
    return 128 + number  # a container's first process ignores its own signals
