"""The sentences and tables that the terminal and the page share."""

from __future__ import annotations

from collections import Counter, defaultdict

from accel_testkit.results import Comparison, Place, Report, Suspect, Table, Verdict
from accel_testkit.text import counted, some_of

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


def conclusion(report: Report) -> str:
    """One sentence on what the run does and does not show."""
    names = dict.fromkeys(defect.name for defect in report.defects)
    defects = f" Known defects: {some_of(names)}." if names else ""
    if objections := report.objections():
        return f"NOT QUALIFIED: {'; '.join(objections)}.{defects}"
    counts = report.counts()
    unproven = counts.total() - counts[Verdict.PASS]
    exception = f", except for {counted(unproven, 'result')} that did not pass" * bool(unproven)
    return f"QUALIFIED at level {report.level}{_scope(report)}{exception}.{defects}"


def _scope(report: Report) -> str:
    if report.runs:
        nodes = counted(len({run.node for run in report.runs}), "node")
        shards = any(run.shard and run.shard.count > 1 for run in report.runs)
        return f", with the cases split over {nodes}" if shards else f", on {nodes}"
    present = report.environment.get("cards", 0)
    if report.cards and len(report.cards) < present:
        return f", on card {some_of(report.cards)} of {present}"
    return ""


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
            str(met[defect.name]),
            "" if defect.cause == defect.name else defect.cause,
            defect.fixed,
            defect.workaround,
        ]
        for defect in report.defects
    ]
    return Table("Known defects", ["defect", "cases", "cause", "fixed in", "workaround"], rows)


def accusation(suspect: Suspect) -> str:
    place = Place(suspect.node, suspect.card)
    return f"{place} fails {counted(suspect.cases, 'check')} that another card passes"


def describe_run(run: Report) -> str:
    words = [run.suite, run.node and f"on {run.node}"]
    if run.shard:
        words.append(f"shard {run.shard.index}/{run.shard.count}")
    elif run.rank and run.rank.count > 1:
        words.append(f"rank {run.rank.index}")
    return " ".join(filter(None, words))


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
            count = f"{len(shown)} of " * (len(shown) < len(rows[kind])) + str(len(rows[kind]))
            tables.append(Table(f"{title} ({count})", ["case", "where", "before", "after"], shown))
    return tables


def comparison_tally(comparison: Comparison) -> str:
    kinds = Counter(change.kind for change in comparison.changes)
    parts = [counted(len(comparison.regressions()), "regression")]
    parts += [f"{kinds[kind]} {kind}" for kind in ("fixed", "slower", "added") if kinds[kind]]
    if comparison.still_failing:
        parts.append(f"{comparison.still_failing} still failing")
    return f"Against {comparison.baseline}: {', '.join(parts)}"
