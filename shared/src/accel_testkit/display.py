"""What the terminal shows: live progress, then a short summary."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from accel_testkit.errors import Exit
from accel_testkit.results import CaseResult, Report, Table, Verdict

FAILURES_SHOWN = 10
REASONS_SHOWN = 8
REASON_LINES = 8
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def make_console(stderr: bool = False) -> Console:
    """Markup is off and lines are not wrapped: ids hold brackets, and commands get pasted."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def print_table(console: Console, table: Table) -> None:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        grid.add_column(Text(printable(column)), overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console.print(f"\n{printable(table.title)}", style="bold", end="")
    # A log has no width, and folded case ids cannot be searched for.
    wide = console if console.is_terminal else Console(file=console.file, width=240)
    wide.print(grid)


class Display:
    def __init__(self) -> None:
        self._console = make_console()
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._progress.add_task("starting", total=None)
        self._place = ""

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

    def show_result(self, case: CaseResult) -> None:
        self._progress.update(
            self._task, advance=1, description=f"{case.configuration} {case.area}"
        )
        if not self._console.is_terminal and case.configuration != self._place:
            self._place = case.configuration
            self._console.print(f"running {case.configuration}")
        if case.verdict.failed:
            self._console.print(f"{case.verdict.value.upper()} {printable(case.id)}", style="red")

    def show_summary(self, report: Report, out: Path) -> None:
        console = self._console
        for table in report.tables:
            print_table(console, table)
        self._show_reasons(report)
        failures = report.failures()
        for case in failures[:FAILURES_SHOWN]:
            console.print(f"\n{case.verdict.value.upper()} {printable(case.id)}", style="bold red")
            lines = printable(case.reason).splitlines()[:REASON_LINES]
            if case.verdict is not Verdict.FAIL:
                lines += _top_of_stack(case.log)
            console.print(textwrap.indent("\n".join(lines), "  "))
            console.print(f"  reproduce: {printable(case.repro)}", style="cyan")
        if len(failures) > FAILURES_SHOWN:
            console.print(f"\n... and {len(failures) - FAILURES_SHOWN} more failures")
        for entry in report.stale_known:
            console.print(f"stale known failure: {printable(entry)}", style="yellow")
        console.print(f"\nResults are in {out}")
        console.print(conclusion(report), style="bold")
        passed = report.status() is Exit.PASSED
        console.print(tally(report), style="bold green" if passed else "bold red")

    def _show_reasons(self, report: Report) -> None:
        reasons = Counter(
            (case.verdict.value, case.reason.partition("\n")[0][:160])
            for case in report.cases
            if case.verdict in (Verdict.FALLBACK, Verdict.UNSUPPORTED)
        )
        for (verdict, reason), count in reasons.most_common(REASONS_SHOWN):
            self._console.print(f"{count} {verdict}: {printable(reason)}", style="yellow")


def _top_of_stack(log: str) -> list[str]:
    """The innermost frames of the thread that ran the case, which is dumped last."""
    stack = log.rpartition("(most recent call first):")[2]
    return [line for line in printable(stack).splitlines() if line.startswith("  File ")][:4]


def conclusion(report: Report) -> str:
    """One sentence on what the run does and does not show."""
    if report.qualified:
        return f"QUALIFIED at level {report.level}."
    objections = [
        (report.environment.get("simulated"), "the run was SIMULATED, and no hardware was tested"),
        (not report.complete, f"the run is incomplete ({len(report.cases)} of {report.planned})"),
        (report.failures(), "cases failed"),
        (not report.counts()[Verdict.PASS], "nothing passed"),
        (report.filtered, "only some cases were selected"),
    ]
    reasons = [text for holds, text in objections if holds]
    device = report.environment.get("device")
    return f"NOT QUALIFIED: {'; '.join(reasons or [f'{device} is not the hardware under test'])}."


def tally(report: Report) -> str:
    counts = report.counts()
    parts = [f"{counts[Verdict.PASS]} passed", f"{len(report.failures())} failed"]
    if lost := [f"{counts[v]} {v.value}" for v in (Verdict.CRASH, Verdict.HANG) if counts[v]]:
        parts[-1] += f" ({', '.join(lost)})"
    for verdict in (Verdict.FALLBACK, Verdict.UNSUPPORTED, Verdict.KNOWN):
        if counts[verdict]:
            parts.append(f"{counts[verdict]} {verdict.value}")
    return f"{', '.join(parts)} in {report.seconds:.1f}s"
