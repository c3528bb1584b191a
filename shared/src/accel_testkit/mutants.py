"""Proving that a suite can fail: run it against planted faults, and see which case catches each."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from accel_testkit.errors import Exit
from accel_testkit.reports.terminal import make_console, print_table
from accel_testkit.results import Table, Verdict

MAX_PARALLEL = 8


@dataclass(frozen=True)
class Mutant:
    name: str
    command: Sequence[str]
    """A suite command with the fault planted. `-x` and `--out` are appended."""
    environment: Mapping[str, str] = field(default_factory=dict)


def hunt(title: str, mutants: Sequence[Mutant], parallel: int | None = None) -> int:
    """Print the case that catches each mutant, and return 1 unless all were caught."""
    parallel = parallel or min(len(os.sched_getaffinity(0)), MAX_PARALLEL)
    with ThreadPoolExecutor(parallel) as pool:
        outcomes = list(pool.map(_run, mutants))
    rows = [[mutant.name, text] for mutant, (_, text) in zip(mutants, outcomes, strict=True)]
    console = make_console()
    print_table(console, Table(title, ["fault", "caught by"], rows))
    caught = sum(was_caught for was_caught, _ in outcomes)
    console.print(f"{caught} of {len(mutants)} planted faults caught")
    return Exit.PASSED if mutants and caught == len(mutants) else Exit.FAILED


def _run(mutant: Mutant) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory(prefix="mutant-") as out:
        process = subprocess.run(
            [*mutant.command, "-x", "--out", out],
            env={**os.environ, **mutant.environment},
            capture_output=True,
            text=True,
            errors="replace",
        )
        results = Path(out, "results.json")
        cases = json.loads(results.read_text())["cases"] if results.exists() else []
    for case in cases:
        if Verdict(case["verdict"]).failed:
            return True, f"{case['id']} ({case['verdict']})"
    if process.returncode == Exit.PASSED:
        return False, "SURVIVED"
    # A suite that could not run has shown nothing.
    return False, f"NOT RUN (status {process.returncode}): {process.stderr.strip()[-300:]}"
