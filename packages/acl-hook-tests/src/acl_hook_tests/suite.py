"""The `acl-hook-tests` command: its option and its tables."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accel_testkit import (
    CannotRun,
    Option,
    Report,
    Run,
    Suite,
    Table,
    UsageError,
    read_defects,
    run_suite,
)
from acl_hook_tests.errors import BadInput, Unavailable
from acl_hook_tests.harness.expectations import ROUTES
from acl_hook_tests.harness.plan import MODES
from acl_hook_tests.harness.user_hook import check_library
from acl_hook_tests.interposition.preload import make_preload_folder
from acl_hook_tests.interposition.symbols import SYMBOLS
from acl_hook_tests.interposition.toolchain import compile_library

KNOWN_DEFECTS = Path(__file__).with_name("known-defects.txt")
BYPASS_DEFECT = "lookups-bypass-preload"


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


def optional_areas(environment: Mapping[str, Any]) -> list[str]:
    defects = {defect.name for defect in read_defects(KNOWN_DEFECTS, environment)}
    # The usual hook needs CANN in the global scope, which is only our guess.
    return ["preload", *(["memory", "workers"] if BYPASS_DEFECT in defects else [])]


def fixing_releases() -> str:
    return next(each.fixed for each in read_defects(KNOWN_DEFECTS) if each.name == BYPASS_DEFECT)


def tables(report: Report) -> list[Table]:
    found = (_bypass(report), _symbols_by_mode(report), _exports(report), _answers(report))
    return [table for table in found if table.rows]


def _bypass(report: Report) -> Table:
    rows = []
    if any(case.facts.get("bypassed") for case in report.cases):
        rows.append([report.environment["versions"]["torch_npu"], fixing_releases()])
    title = "This torch_npu looks symbols up past the preload, so hooks miss its allocations"
    return Table(title, ["this release", "fixed in"], rows)


def _answers(report: Report) -> Table:
    rows = [
        [name, function, str(real), "refused" if hooked is None else str(hooked)]
        for case in report.cases
        for name, function, real, hooked in case.facts.get("answers", ())
    ]
    return Table("What the hook answers", ["figure", "function", "without it", "with it"], rows)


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
    run_on=("2.9.0", "2.10.0", "2.10.0.post4", "2.10.0.post7", "2.12.0", "2.13.0"),
    simulator={"cards": "2"},
    variables=("LD_PRELOAD", "CC"),
    # A hook that the release goes past does not work there, whoever is at fault.
    known=lambda run: [] if run.options["hook"] else [KNOWN_DEFECTS],
    optional_areas=optional_areas,
    timeout=300,
)


def main() -> int:
    return run_suite(SUITE)
