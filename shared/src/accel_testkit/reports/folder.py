"""The folder that `--out` names."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from accel_testkit.errors import UsageError
from accel_testkit.reports.junit import write_junit
from accel_testkit.reports.page import write_page
from accel_testkit.results import RESULTS_FILE, Report


@contextlib.contextmanager
def writing_to(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"cannot write results to {out}: {error.strerror or error}") from None


def write_reports(report: Report, out: Path) -> None:
    with writing_to(out):
        report.save(out / RESULTS_FILE)
        write_junit(report, out / "junit.xml")
        write_page(report, out / "report.html")
