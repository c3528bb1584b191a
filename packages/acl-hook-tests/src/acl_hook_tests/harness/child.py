"""One run of the workload in a child process, and what it reported."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accel_testkit import Run
from accel_testkit.node.processes import describe_exit

# A case may need two children, and each must be stopped before the case's time is up.
SHARE_OF_TIMEOUT = 0.4
OUTPUT_SHOWN = 3000
WORKLOAD = "acl_hook_tests.harness.workload"
QUERIES = "acl_hook_tests.queries"


@dataclass(frozen=True)
class Step:
    name: str
    start: int
    end: int
    error: str
    facts: dict[str, Any]
    error_type: str = ""


@dataclass(frozen=True)
class Child:
    planned: Sequence[str]
    steps: Mapping[str, Step]
    status: int | None
    """None if it had to be killed."""
    output: str

    def problem_in(self, name: str) -> str:
        """Empty if the step went well."""
        if name in self.steps:
            return self.steps[name].error
        last = next(each for each in self.planned if each not in self.steps)
        return f"the process {self._ending()} in or before the step {last!r}:\n{self._tail()}"

    def problem_at_exit(self) -> str:
        return "" if self.status == 0 else f"the process {self._ending()}:\n{self._tail()}"

    def _ending(self) -> str:
        return "hung" if self.status is None else describe_exit(self.status)

    def _tail(self) -> str:
        # faulthandler ends with a list of modules that would push out the stack.
        lines = [each for each in self.output.splitlines() if not each.startswith("Extension mod")]
        return "\n".join(lines)[-OUTPUT_SHOWN:]


def run_child(
    run: Run,
    folder: Path,
    environment: Mapping[str, str],
    steps: Sequence[str],
    program: str = WORKLOAD,
) -> Child:
    planned = ["start", *steps]
    report, output = folder / "steps.jsonl", folder / "output.txt"
    report.touch()
    seconds = run.timeout * SHARE_OF_TIMEOUT
    command = [sys.executable, "-m", program, str(report), str(run.card)]
    status: int | None
    with output.open("wb") as file:
        try:
            status = subprocess.call(
                [*command, str(seconds * 0.9), *planned],
                env=environment,
                # CANN's operator compiler writes there. A user's hook may rely on the usual one.
                cwd=None if os.access(os.curdir, os.W_OK) else folder,
                stdout=file,
                stderr=subprocess.STDOUT,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            status = None
    done = [Step(**json.loads(line)) for line in report.read_text().splitlines()]
    return Child(
        planned, {each.name: each for each in done}, status, output.read_text("utf-8", "replace")
    )
