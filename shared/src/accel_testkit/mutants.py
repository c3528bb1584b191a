"""Proving that a suite can fail: run it against planted faults, and see which case catches each."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from accel_testkit.errors import Exit
from accel_testkit.execution.threads import count_cores
from accel_testkit.reports.terminal import make_console, print_table
from accel_testkit.results import Table, Verdict

MAX_PARALLEL = 8


@dataclass(frozen=True)
class Mutant:
    name: str
    command: Sequence[str]
    """A suite command with the fault planted. `-x` and `--out` are appended."""
    environment: Mapping[str, str] = field(default_factory=dict)
    control: Sequence[str] | None = None
    """The command without the fault, run without `environment`. By default `command`."""

    def control_command(self) -> tuple[str, ...]:
        return tuple(self.control or self.command)


@dataclass(frozen=True)
class _Outcome:
    status: int
    verdicts: list[tuple[str, Verdict]]
    complete: bool
    errors: str

    @property
    def failures(self) -> dict[str, Verdict]:
        return {name: verdict for name, verdict in self.verdicts if verdict.failed}

    def describe(self) -> str:
        return f"(status {self.status}): {self.errors}"


def run_mutants(title: str, mutants: Sequence[Mutant], parallel: int | None = None) -> int:
    """Print the case that catches each mutant, and return 1 unless all were caught."""
    with ThreadPoolExecutor(parallel or min(count_cores(), MAX_PARALLEL)) as pool:
        commands = dict.fromkeys(mutant.control_command() for mutant in mutants)
        controls = {command: pool.submit(_run, command, {}) for command in commands}
        outcomes = list(pool.map(lambda m: _judge(m, controls[m.control_command()]), mutants))
    rows = [[mutant.name, text] for mutant, (_, text) in zip(mutants, outcomes, strict=True)]
    console = make_console()
    print_table(console, Table(title, ["fault", "caught by"], rows))
    caught = sum(was_caught for was_caught, _ in outcomes)
    console.print(f"{caught} of {len(mutants)} planted faults caught")
    return Exit.PASSED if mutants and caught == len(mutants) else Exit.FAILED


def _judge(mutant: Mutant, control_run: Future[_Outcome]) -> tuple[bool, str]:
    outcome = _run([*mutant.command, "-x"], mutant.environment)
    if not outcome.failures:
        # A suite that could not run has shown nothing.
        return False, "SURVIVED" if outcome.status == 0 else f"NOT RUN {outcome.describe()}"
    control = control_run.result()
    if not control.complete or not control.verdicts:
        return False, f"CONTROL NOT RUN {control.describe()}"
    if outcome.failures.keys() <= control.failures.keys():
        # It stopped at a failure that has another cause.
        outcome = _run(mutant.command, mutant.environment)
    for name, verdict in outcome.failures.items():
        if name not in control.failures:
            return True, f"{name} ({verdict.value})"
    return False, "SURVIVED: the control has the same failures"


def _run(command: Sequence[str], environment: Mapping[str, str]) -> _Outcome:
    with tempfile.TemporaryDirectory(prefix="mutant-") as out:
        process = subprocess.run(
            [*command, "--out", out],
            env={"OMP_NUM_THREADS": "1", **os.environ, **environment},
            capture_output=True,
            text=True,
            errors="replace",
        )
        path = Path(out, "results.json")
        results = json.loads(path.read_text()) if path.exists() else {}
    verdicts = [(case["id"], Verdict(case["verdict"])) for case in results.get("cases", [])]
    complete = bool(results.get("complete"))
    return _Outcome(process.returncode, verdicts, complete, process.stderr.strip()[-300:])
