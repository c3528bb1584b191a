"""Reading a results file, which may be cut short, foreign, newer or edited."""

from __future__ import annotations

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from accel_testkit.errors import UsageError
from accel_testkit.files import read_limited
from accel_testkit.results import FORMAT, RESULTS_FILE, Report, area_of
from accel_testkit.text import some_of
from accel_testkit.verdict.baseline import Baseline

MAX_BYTES = 2**30


def results_file(path: Path) -> Path:
    return path / RESULTS_FILE if path.is_dir() else path


def read_baseline(path: Path | None, suites: Collection[str]) -> Baseline | None:
    if path is None:
        return None
    path = results_file(path)
    report = load_report(path)
    if not report.cases and not report.complete:
        raise UsageError(f"{path} is no baseline: its run stopped before the first case")
    if not any(run.suite in suites for run in report.each_run()):
        raise UsageError(f"{path} holds results of {report.suite}, not of {some_of(suites)}")
    return Baseline(path, report)


def load_report(path: Path) -> Report:
    # Most runs read no results, and need not wait for cattrs to be imported.
    from accel_testkit.reports.schema import structure_report

    document = _parse(read_limited(path, "results", MAX_BYTES), path)
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise UsageError(f'{path} is not a results file of these suites: it has no "format" number')
    if document["format"] != FORMAT:
        newer = "a newer " if document["format"] > FORMAT else ""
        raise UsageError(
            f"{path} is in {newer}format {document['format']}, and this accel-testkit reads "
            f"format {FORMAT}{': upgrade it' if newer else ''}"
        )
    try:
        report = structure_report(document)
        _fill_in(report)
    except ValueError as error:
        raise UsageError(f"{path} is not a valid results file: {error}") from None
    return report


def _parse(data: bytes, path: Path) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None


def _fill_in(report: Report) -> None:
    """Format 1 requires few keys, and the others follow from them."""
    runs = report.each_run()
    for run in runs:
        run.hardware = run.hardware or (run.device if run.qualified else "")
    for index, case in enumerate(report.cases):
        if case.run >= len(runs):
            raise ValueError(f"cases[{index}].run names a run that the file lacks")
        case.suite, case.node = runs[case.run].suite, runs[case.run].node
        case.area = case.area or area_of(case.id)
