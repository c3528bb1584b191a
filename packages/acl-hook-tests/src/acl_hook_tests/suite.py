"""The `acl-hook-tests` command: its option and its tables."""

from __future__ import annotations

import shutil
from pathlib import Path

from accel_testkit import CannotRun, Option, Report, Run, Suite, Table, UsageError, run_suite
from acl_hook_tests.errors import BadInput, Unavailable
from acl_hook_tests.harness.expectations import ROUTES
from acl_hook_tests.harness.plan import MODES
from acl_hook_tests.harness.user_hook import check_library
from acl_hook_tests.interposition.preload import make_preload_folder
from acl_hook_tests.interposition.symbols import SYMBOLS
from acl_hook_tests.interposition.toolchain import compile_library


def prepare(run: Run) -> None:
    """A missing tool is the machine's lack, and must not show as the stack's failure."""
    try:
        if run.options["hook"]:
            check_library(Path(run.options["hook"]))
        folder = make_preload_folder("acl-hook-tests-")
        try:
            compile_library(folder / "libtrial.so", "#include <dlfcn.h>")
        finally:
            shutil.rmtree(folder)
    except BadInput as error:
        raise UsageError(str(error)) from None
    except Unavailable as error:
        raise CannotRun(str(error)) from None


def tables(report: Report) -> list[Table]:
    return [table for table in (_symbols_by_mode(report), _exports(report)) if table.rows]


def _symbols_by_mode(report: Report) -> Table:
    cells: dict[tuple[str, str], str] = {}
    for case in report.cases:
        for symbol in case.facts.get("seen", ()):
            cells.setdefault((symbol, case.facts["mode"]), "seen")
        if missed := case.facts.get("missed"):
            cells[missed, case.facts["mode"]] = "NOT SEEN"
    modes = [mode for mode in MODES if any(mode == each for _, each in cells)]
    rows = [
        [name, ROUTES.get(name, ""), *(cells.get((name, mode), "-") for mode in modes)]
        for name in SYMBOLS
        if any((name, mode) in cells for mode in modes)
    ]
    return Table("What a preloaded hook sees", ["symbol", "route", *modes], rows)


def _exports(report: Report) -> Table:
    found = {name: use for case in report.cases for name, use in case.facts.get("use", {}).items()}
    return Table("What the hook exports", ["symbol", "use"], sorted(map(list, found.items())))


SUITE = Suite(
    name="acl-hook-tests",
    description="Show whether LD_PRELOAD hooks see the ACL calls of torch_npu.",
    cases=Path(__file__).with_name("cases"),
    devices=("npu", "sim"),
    options=[
        Option("--hook", "check this library instead of the stack", "path", "LIB.so", narrows=True)
    ],
    prepare=prepare,
    tables=tables,
    simulator={"cards": "2"},
    variables=("LD_PRELOAD", "CC"),
    timeout=300,
)


def main() -> int:
    return run_suite(SUITE)
