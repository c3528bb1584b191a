"""The sentences and tables that the terminal and the page share."""

from __future__ import annotations

from collections import Counter, defaultdict

from accel_testkit.results import CaseResult, Comparison, Report, Table, Verdict
from accel_testkit.text import counted

# In the order in which they are shown.
CHANGE_TITLES = {
    "new failure": "New failures",
    "became unsupported": "Became unsupported",
    "became fallback": "Became fallback",
    "vanished": "Vanished",
    "became known": "Became known failures",
    "slower": "Slower",
    "fixed": "Fixed",
    "added": "Added",
}


def tally(report: Report) -> str:
    counts = report.counts()
    parts = [f"{counts[Verdict.PASS]} passed", f"{len(report.failures())} failed"]
    if lost := [f"{counts[v]} {v.value}" for v in (Verdict.CRASH, Verdict.HANG) if counts[v]]:
        parts[-1] += f" ({', '.join(lost)})"
    for verdict in (Verdict.FALLBACK, Verdict.UNSUPPORTED, Verdict.KNOWN):
        if counts[verdict]:
            parts.append(f"{counts[verdict]} {verdict.value}")
    return f"{', '.join(parts)} in {report.seconds:.1f}s"


def count_reasons(report: Report) -> Counter[tuple[Verdict, str]]:
    """Why cases fell back or were unsupported."""
    return Counter(
        (case.verdict, case.reason.partition("\n")[0][:160])
        for case in report.cases
        if case.verdict in (Verdict.FALLBACK, Verdict.UNSUPPORTED)
    )


def defect_table(report: Report) -> Table:
    met = Counter(case.defect for case in report.cases)
    rows = [
        [
            defect.name,
            defect.effect,
            str(met[defect.name]),
            "" if defect.cause == defect.name else defect.cause,
            defect.fixed,
            defect.workaround,
        ]
        for defect in {each.name: each for each in report.defects}.values()
    ]
    columns = ["defect", "effect", "cases", "cause", "fixed in", "workaround"]
    return Table("Known defects", columns, rows)


def describe_blame(case: CaseResult) -> str:
    defect = f" (known defect: {case.defect})" if case.defect else ""
    return f"points at the {case.points_at}{defect}"


def comparison_tables(comparison: Comparison, limit: int | None = None) -> list[Table]:
    tables = []
    if comparison.versions:
        tables.append(Table("Version changes", ["name", "before", "after"], comparison.versions))
    several_suites = len({change.suite for change in comparison.changes}) > 1
    rows = defaultdict(list)
    for change in comparison.changes:
        case = f"{change.suite}: {change.id}" if several_suites else change.id
        rows[change.kind].append([case, change.place, change.before, change.after])
    for kind, title in CHANGE_TITLES.items():
        if shown := rows[kind][:limit]:
            count = str(len(rows[kind]))
            if len(shown) < len(rows[kind]):
                count = f"{len(shown)} of {count}"
            tables.append(Table(f"{title} ({count})", ["case", "where", "before", "after"], shown))
    return tables


def comparison_tally(comparison: Comparison) -> str:
    kinds = Counter(change.kind for change in comparison.changes)
    parts = [counted(len(comparison.regressions()), "regression")]
    parts += [f"{kinds[kind]} {kind}" for kind in ("fixed", "slower", "added") if kinds[kind]]
    if comparison.still_failing:
        parts.append(f"{comparison.still_failing} still failing")
    return f"Against {comparison.baseline}: {', '.join(parts)}"
