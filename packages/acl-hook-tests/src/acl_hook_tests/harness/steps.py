"""The loop of a program that hooks are preloaded into.

python -m PROGRAM REPORT CARD SECONDS STEP...

Each step checks what it can itself, and appends a line of JSON to the report.
"""

from __future__ import annotations

import faulthandler
import json
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

Facts = dict[str, Any]


def run_steps(
    run_step: Callable[[str], Facts | None], report: str, seconds: float, names: Sequence[str]
) -> None:
    """After `seconds` it prints its stacks, for the parent that is about to kill it."""
    faulthandler.enable()
    faulthandler.dump_traceback_later(seconds)
    for name in names:
        line: Facts = {"name": name, "start": time.monotonic_ns(), "error": "", "facts": {}}
        try:
            line["facts"] = run_step(name) or {}
        except Exception as error:
            traceback.print_exc()
            line["error"] = f"{type(error).__name__}: {error}".strip()
            line["error_type"] = type(error).__name__
        line["end"] = time.monotonic_ns()
        with open(report, "a") as file:
            print(json.dumps(line), file=file)
