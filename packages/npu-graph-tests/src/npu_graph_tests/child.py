"""Programs that need a process of their own: for how it ends, or for what it reads at its start."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

MARK = "npu-graph-tests: the part under test starts here"


@dataclass(frozen=True)
class Child:
    status: int
    output: str
    start_up_errors: str
    errors: str | None
    """What followed the mark on standard error. None if the program never got there."""


def mark() -> None:
    """Warnings at start-up, of a missing optional call or a stale preload, are no fault."""
    print(MARK, file=sys.stderr, flush=True)


def run_child(program: str, device: object, variables: Mapping[str, str] | None = None) -> Child:
    command = [sys.executable, "-m", "npu_graph_tests.child_programs", program, str(device)]
    # CANN's operator compiler writes there, and a torch.py in the user's folder is not imported.
    with tempfile.TemporaryDirectory(prefix="npu-graph-tests-") as folder:
        done = subprocess.run(
            command,
            env={**os.environ, **(variables or {})},
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
        )
    before, found, after = done.stderr.partition(MARK)
    return Child(done.returncode, done.stdout, before, after if found else None)
