"""Watching a worker from outside, so that a crash or a hang costs one case."""

from __future__ import annotations

import contextlib
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from accel_testkit.context import RUN_VARIABLE, Run
from accel_testkit.errors import CannotRun, CommandError
from accel_testkit.execution.output import OutputTail
from accel_testkit.files import is_disk_full
from accel_testkit.node.processes import KILL_SECONDS, ProcessTree, describe_exit
from accel_testkit.results import CaseResult, Verdict
from accel_testkit.suite import Configuration
from accel_testkit.workers.protocol import DUMP_STACKS, AllowTime, Assignment, Case, Probe, Ready

START_UP_SECONDS = 300.0
# A scheduler signals a job's processes one by one, and may reach a worker first.
SIGNAL_GRACE_SECONDS = 3.0
_ENDED_FROM_OUTSIDE = (-signal.SIGTERM, 128 + signal.SIGTERM, -signal.SIGHUP, -signal.SIGUSR1)
POLL_SECONDS = 0.05
# These would change verdicts. Under CI, torch and Hypothesis behave as they do in no real job,
# and PYTHONOPTIMIZE removes every `assert`.
WITHHELD = re.compile(r"PYTEST_.*|CI|PYTHONOPTIMIZE")
# Keeps the user's folder off sys.path, where a stray torch.py would be imported. The garbage
# collector is off until the first case, since it finds nothing and slows the import of torch.
_BOOTSTRAP = (
    "import gc, sys; gc.disable(); sys.path[:] = filter(None, sys.path); "
    "from accel_testkit.workers.service import main; main()"
)


class Cancelled(Exception):
    """The run was told to stop."""


class _Lost(Exception):
    def __init__(self, verdict: Verdict, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict


class Worker:
    """One process, for one configuration on one card. Use it in a `with` block."""

    def __init__(self, run: Run, environment: Mapping[str, str], stop: threading.Event) -> None:
        self.usable = True
        self.is_stuck = False
        self._run = run
        self._stop = stop
        try:
            self._scratch = tempfile.TemporaryDirectory(prefix="accel-", ignore_cleanup_errors=True)
        except OSError as error:
            raise CannotRun(f"cannot make a temporary folder: {error}") from None
        self._output = OutputTail()
        self._channel, theirs = Pipe()
        variables = {
            **{key: value for key, value in environment.items() if not WITHHELD.fullmatch(key)},
            RUN_VARIABLE: run.to_json(),
            "HYPOTHESIS_STORAGE_DIRECTORY": f"{self._scratch.name}/hypothesis",
        }
        with theirs, self._output.sink as sink:
            command = [sys.executable, "-u", "-c", _BOOTSTRAP, str(theirs.fileno())]
            output = None if run.pdb else sink
            # CANN's compiler writes into the current folder. Options may name its files.
            can_stay = os.access(".", os.W_OK) or any(run.options.values())
            folder = None if can_stay else self._scratch.name
            self._tree = ProcessTree(
                command, variables, output, [theirs.fileno()], self._scratch.name, folder
            )

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        # A process may take long to give a card's memory back.
        seconds = KILL_SECONDS if self._stop.is_set() else max(KILL_SECONDS, self._run.timeout)
        self.is_stuck = not self._tree.kill(seconds)
        self._channel.close()
        self._output.close()
        self._scratch.cleanup()

    def start(
        self, cases: Path, configurations: Sequence[Configuration], keyword: str, probe: Probe
    ) -> Ready:
        assignment = Assignment(cases, list(configurations), keyword, probe, self._scratch.name)
        try:
            answer = self._ask(assignment, max(START_UP_SECONDS, self._run.timeout))
        except _Lost as lost:
            cause = f"before its first case, {lost}{self._full_disks()}"
            raise CannotRun(f"{cause}:\n{self._output.take()}") from None
        if isinstance(answer, CommandError):
            raise answer
        self._output.take()
        assert isinstance(answer, Ready)
        return answer

    def run_case(self, case: Case, following: Case | None) -> CaseResult:
        start = time.perf_counter()
        seconds = math.inf if self._run.pdb else self._run.timeout
        result: CaseResult
        try:
            result, retired = self._ask((case.id, following and following.id), seconds)
            self.usable = not retired
        except _Lost as lost:
            self.usable = False
            result = CaseResult(case.id, lost.verdict, time.perf_counter() - start, str(lost))
        output = self._output.take()
        if result.verdict.failed:
            result.reason += self._full_disks()
            result.log = f"{result.log}\n\n{output}".strip()
        return result

    def finish(self, case_id: str) -> CaseResult | None:
        """Let the worker exit. A stack that cannot shut down is a failure too."""
        try:
            self._ask(None, max(30.0, self._run.timeout))
        except _Lost as lost:
            if self._tree.root.returncode != 0:
                reason = f"after its last case, {lost}"
                return CaseResult(case_id, lost.verdict, reason=reason, log=self._output.take())
        return None

    def _ask(self, request: object, seconds: float) -> Any:
        process = self._tree.root
        deadline = time.monotonic() + seconds
        listening = True
        with contextlib.suppress(OSError):  # a dead worker is noticed below
            self._channel.send(request)
        while time.monotonic() < deadline:
            if self._stop.is_set():
                raise Cancelled
            try:
                if listening and self._channel.poll(POLL_SECONDS):
                    answer = self._channel.recv()
                    if not isinstance(answer, AllowTime):
                        return answer
                    seconds = answer.seconds
                    deadline = time.monotonic() + seconds
            except (EOFError, OSError):
                listening = False
            try:
                status = process.wait(0 if listening else POLL_SECONDS)
            except subprocess.TimeoutExpired:
                continue
            if not listening or not self._channel.poll():
                if self._stop.wait(SIGNAL_GRACE_SECONDS if status in _ENDED_FROM_OUTSIDE else 0):
                    raise Cancelled
                raise _Lost(Verdict.CRASH, f"the worker {describe_exit(status)}")
        process.send_signal(DUMP_STACKS)
        time.sleep(0.3)  # for the stacks to be written
        raise _Lost(Verdict.HANG, f"the worker gave no answer within {seconds:g} s")

    def _full_disks(self) -> str:
        folders = (Path(self._scratch.name).parent, Path(self._run.out))
        return "".join(f" (the disk of {each} is full)" for each in folders if is_disk_full(each))
