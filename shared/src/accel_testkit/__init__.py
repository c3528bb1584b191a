"""What a suite needs from the testkit. Tensor comparison is in `accel_testkit.tensors`."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from accel_testkit.context import Run, current_run
from accel_testkit.errors import CannotRun, UsageError
from accel_testkit.heat_maps import heat_map
from accel_testkit.results import CaseResult, Defect, Report, Table, Verdict
from accel_testkit.stack import Stack, chip_family
from accel_testkit.suite import Configuration, Option, Suite
from accel_testkit.verdict.known import read_defects

# The command needs no pytest, which would delay every start.
_IMPORTED_ON_USE = {
    "fallback": "outcomes",
    "retire_worker": "outcomes",
    "unsupported": "outcomes",
}

if TYPE_CHECKING:
    from accel_testkit.outcomes import fallback, retire_worker, unsupported
else:

    def __getattr__(name):
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)


def run_suite(suite: Suite, argv: Sequence[str] | None = None) -> int:
    """Run a suite as its command line asks, and return the exit status."""
    # Whoever only reads a suite, as a worker or `defects` does, need not wait for these imports.
    status: int = import_module(f"{__name__}.command.suite_command").run_suite(suite, argv)
    return status


__all__ = [
    "CannotRun",
    "CaseResult",
    "Configuration",
    "Defect",
    "Option",
    "Report",
    "Run",
    "Stack",
    "Suite",
    "Table",
    "UsageError",
    "Verdict",
    "chip_family",
    "current_run",
    "fallback",
    "heat_map",
    "read_defects",
    "retire_worker",
    "run_suite",
    "unsupported",
]
