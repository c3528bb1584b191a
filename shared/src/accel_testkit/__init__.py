"""What a suite needs from the testkit. Tensor comparison is in `accel_testkit.tensors`."""

from accel_old_paths import keep_old_paths
from accel_testkit._old_paths import MOVES
from accel_testkit.command.suite_command import run_suite
from accel_testkit.context import Run, current_run
from accel_testkit.errors import CannotRun, UsageError
from accel_testkit.outcomes import fallback, retire_worker, unsupported
from accel_testkit.reports.known import read_defects
from accel_testkit.results import CaseResult, Defect, Report, Table, Verdict
from accel_testkit.suite import Configuration, Option, Suite

__all__ = [
    "CannotRun",
    "CaseResult",
    "Configuration",
    "Defect",
    "Option",
    "Report",
    "Run",
    "Suite",
    "Table",
    "UsageError",
    "Verdict",
    "current_run",
    "fallback",
    "read_defects",
    "retire_worker",
    "run_suite",
    "unsupported",
]

keep_old_paths(__name__, MOVES)
