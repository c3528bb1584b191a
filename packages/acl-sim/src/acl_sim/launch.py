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
from dataclasses import asdict, dataclass
from typing import Any, TextIO

from acl_sim.check.findings import Collector
from acl_sim.check.suppressions import Suppressions
from acl_sim.settings import chosen_settings, is_checking
from acl_sim.summary import Recording
from acl_sim.summary.page import as_page
from acl_sim.summary.text import as_text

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


@dataclass(frozen=True)
class Outputs:
    json: TextIO | None
    memory_report: TextIO | None


def launch(
    command: Sequence[str], environment: Mapping[str, str], outputs: Outputs, has_summary: bool
) -> int:
    try:
        if is_checking(environment) or has_summary:
            recording = Recording(environment) if has_summary else None
            with recording or contextlib.nullcontext():
                status = _run_watched(command, environment, outputs, recording)
            return _end_by_signal(-status) if status < 0 else status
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

    def as_document(self) -> dict[str, Any]:
        return {"format": 1, "findings": self.records, "stale": self.suppressions.stale()}


def _write(file: TextIO, text: str) -> None:
    try:
        with file:
            file.write(text)
    except OSError as error:
        _say(f"cannot write {file.name}: {error.strerror}")


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # the status must still tell, if the log's disk is full
        print(f"acl-sim: {message}", file=sys.stderr, flush=True)


def _run_watched(
    command: Sequence[str],
    environment: Mapping[str, str],
    outputs: Outputs,
    recording: Recording | None,
) -> int:
    findings = Findings(Suppressions(chosen_settings(environment).get("suppress")))
    child_environment = {**environment, **findings.collector.environment}
    if recording:
        child_environment.update(recording.environment)
    status = _wait(_start(command, child_environment), findings)
    findings.summarise()
    document, has_findings = findings.as_document(), bool(findings.kinds)
    if recording:
        summary = recording.summary(status, sum(findings.kinds.values()))
        _say(as_text(summary))
        document["summary"] = summary.as_document()
        has_findings |= summary.has_turned_down_calls
        if outputs.memory_report:
            _write(outputs.memory_report, as_page(summary))
    if outputs.json:
        _write(outputs.json, json.dumps(document, indent=2))
    return FINDINGS_STATUS if status == 0 and has_findings else status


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
