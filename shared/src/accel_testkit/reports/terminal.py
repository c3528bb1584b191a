"""What the terminal shows: live progress, then a short summary."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from accel_testkit.errors import Exit
from accel_testkit.reports import headline
from accel_testkit.reports.summary import (
    comparison_tables,
    comparison_tally,
    count_reasons,
    defect_table,
    describe_blame,
    tally,
)
from accel_testkit.results import CaseResult, Comparison, Report, Table, Verdict
from accel_testkit.text import printable

FAILURES_SHOWN = 10
# In a merged report, whose lines for bad parts say more than its failures do.
MERGED_FAILURES_SHOWN = 3
PARTS_SHOWN = 20
REASONS_SHOWN = 8
_SHADE_STYLES = {2: "yellow", 3: "bold yellow", 4: "red", 5: "bold red"}
REASON_LINES = 8
CHANGES_SHOWN = 20


class _Console(Console):
    def __exit__(self, *details: object) -> None:
        """Where Rich writes. A log on a full disk must not end the run."""
        try:
            super().__exit__(*details)
        except OSError as error:
            self.on_broken_pipe()
            with contextlib.suppress(OSError):
                os.write(2, f"cannot print any more: {error.strerror}\n".encode())

    def on_broken_pipe(self) -> None:
        """A reader that has left, as `head` does, changes neither the results nor the status."""
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())
        self.quiet = True


def make_console(stderr: bool = False) -> Console:
    """Markup is off and lines are not wrapped: ids hold brackets, and commands get pasted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for locales that are not UTF-8
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(console: Console, table: Table) -> None:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        grid.add_column(Text(printable(column)), overflow="fold")
    for index, row in enumerate(table.rows):
        styles = [_SHADE_STYLES.get(table.shade(index, column), "") for column in range(len(row))]
        grid.add_row(*map(Text, map(printable, row), styles))
    console.print(f"\n{printable(table.title)}", style="bold", end="")
    # A log has no width, and folded case ids cannot be searched for.
    wide = console if console.is_terminal else _Console(file=console.file, width=240)
    wide.print(grid)


class Display:
    def __init__(self, live: bool = True) -> None:
        self._console = make_console()
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not (live and self._console.is_terminal),
        )
        self._task = self._progress.add_task("starting", total=None)
        self._begun = {""}

    def __enter__(self) -> Display:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def show_plan(self, report: Report) -> None:
        environment = report.environment
        simulated = "SIMULATED " if environment["simulated"] else ""
        self._console.print(
            f"{report.suite}: {report.planned} cases at level {report.level} on "
            f"{environment['device']} ({simulated}{environment['chip']}; {environment['why']})",
            style="bold",
        )
        self._console.print(", ".join(f"{k} {v}" for k, v in environment["versions"].items()))
        self._progress.update(self._task, total=report.planned)

    def show_result(self, case: CaseResult, report: Report) -> None:
        self._progress.update(
            self._task, advance=1, description=f"{case.configuration} {case.area}"
        )
        if self._progress.disable and case.configuration not in self._begun:
            self._begun.add(case.configuration)
            self._console.print(f"running {case.configuration}")
        if case.verdict.failed:
            self._console.print(_headline(case, report), style="red")


def print_summary(console: Console, report: Report, out: Path) -> None:
    # A fleet has the tables of every node, which are better read on the page.
    for table in () if report.runs else report.tables:
        print_table(console, table)
    if report.defects:
        print_table(console, defect_table(report))
    for (verdict, reason), count in count_reasons(report).most_common(REASONS_SHOWN):
        console.print(f"{count} {verdict.value}: {printable(reason)}", style="yellow")
    failures = report.failures()
    shown = MERGED_FAILURES_SHOWN if report.runs else FAILURES_SHOWN
    for case in failures[:shown]:
        console.print(f"\n{_headline(case, report)}", style="bold red")
        lines = printable(case.reason).splitlines()[:REASON_LINES]
        if case.verdict is not Verdict.FAIL:
            lines += _top_of_stack(case.log)
        console.print(textwrap.indent("\n".join(lines), "  "))
        if case.points_at:
            console.print(f"  {printable(describe_blame(case))}", style="yellow")
        console.print(f"  reproduce: {printable(case.repro)}", style="cyan")
    if len(failures) > shown:
        console.print(f"\n... and {len(failures) - shown} more failures")
    if report.comparison:
        print_comparison(console, report.comparison, CHANGES_SHOWN)
    console.print()
    for entry in report.stale_known:
        console.print(f"stale known failure: {printable(entry)}", style="yellow")
    for warning in report.warnings:
        console.print(f"warning: {printable(warning)}", style="yellow")
    for reason in headline.left_out(report):
        console.print(printable(reason))
    if (accepted := headline.accepted_defects(report)) and not report.qualified:
        console.print(printable(f"Accepted defects: {', '.join(accepted)}"))
    print_objections(console, report)
    console.print(f"Results are in {printable(str(out))}")
    console.print(printable(headline.conclusion(report)), style="bold")
    passed = report.exit_status is Exit.PASSED
    console.print(tally(report), style="bold green" if passed else "bold red")


def print_objections(console: Console, report: Report) -> None:
    lines = headline.lines_of(report)
    for line in lines[:PARTS_SHOWN]:
        style = "bold red" if line.kind == "BAD" else "bold yellow"
        console.print(printable(str(line).replace("\n", "; ")), style=style)
    if len(lines) > PARTS_SHOWN:
        console.print(f"... and {len(lines) - PARTS_SHOWN} more, which report.html lists")


def print_comparison(console: Console, comparison: Comparison, limit: int | None = None) -> None:
    for table in comparison_tables(comparison, limit):
        print_table(console, table)
    for warning in comparison.warnings:
        console.print(f"warning: {printable(warning)}", style="bold yellow")
    style = "bold red" if comparison.regressions() else "bold green"
    console.print(printable(comparison_tally(comparison)), style=style)


def print_findings(console: Console, findings: Sequence[Mapping[str, str]]) -> None:
    for finding in findings:
        style = "bold red" if finding["severity"] == "problem" else "yellow"
        console.print(f"{finding['severity']}: {printable(finding['what'])}", style=style)
        console.print(f"  fix: {printable(finding['mend'])}")


def _headline(case: CaseResult, report: Report) -> str:
    place = ""
    if report.runs:
        place = f" on {case.place if report.runs[case.run].per_card else case.node}"
    elif report.per_card and report.cards != [0]:
        place = f" on card {case.card}"
    return printable(f"{case.verdict.value.upper()} {case.id}{place}")


def _top_of_stack(log: str) -> list[str]:
    """The innermost frames of the thread that ran the case, which is dumped last."""
    stack = log.rpartition("(most recent call first):")[2]
    return [line for line in printable(stack).splitlines() if line.startswith("  File ")][:4]
