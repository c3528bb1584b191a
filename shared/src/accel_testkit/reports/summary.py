"""The sentences and tables that the terminal and the page share."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from accel_testkit.results import (
    DOCTOR,
    CaseResult,
    Comparison,
    Place,
    Report,
    Suspect,
    Table,
    Verdict,
)
from accel_testkit.text import counted, some_of
from accel_testkit.verdict import split_runs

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
    """What the run does and does not show."""
    names = dict.fromkeys(defect.name for defect in report.defects)
    defects = f" Known defects: {some_of(names)}." if names else ""
    if objections := report.objections():
        return f"NOT QUALIFIED: {'; '.join(objections)}.{defects}"
    counts = report.counts()
    unproven = counts.total() - counts[Verdict.PASS]
    exception = f", except for {counted(unproven, 'result')} that did not pass" if unproven else ""
    return f"QUALIFIED at level {report.level}{_scope(report)}{exception}.{defects}"


def _scope(report: Report) -> str:
    runs = split_runs(report)
    tested: dict[tuple[str, str], set[int]] = defaultdict(set)
    present: Counter[str] = Counter()
    for run in runs:
        if run.per_card:
            tested[run.node, run.suite] |= run.tested_cards
            present[run.node] = max(present[run.node], run.cards_present)
    partly = {
        node: f"card {some_of(sorted(cards))} of {present[node]}"
        for (node, _), cards in tested.items()
        if len(cards) < present[node]
    }
    if not report.runs:
        return "".join(f", on {cards}" for cards in partly.values())
    nodes = counted(len({run.node for run in runs}), "node")
    scope = f" for {report.suite}"
    scope += (
        f", with the cases split over {nodes}" if any(r.is_shard for r in runs) else f", on {nodes}"
    )
    if partly:
        scope += f" (only {some_of((f'{cards} on {node}' for node, cards in partly.items()), 4)})"
    return scope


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


def card_namer(report: Report) -> Callable[[Place], str]:
    """Names a logical card together with the ids under which npu-smi lists it."""
    addresses = {
        Place(run.node, each["card"]): f" (NPU {each['npu']} chip {each['chip']})"
        for run in report.each_run()
        for each in run.environment.get("doctor", {}).get("cards", [])
    }
    return lambda place: f"{place}{addresses.get(place, '')}"


def describe_suspect(suspect: Suspect, name_card: Callable[[Place], str] = str) -> str:
    place = name_card(Place(suspect.node, suspect.card))
    return f"{place} fails {counted(suspect.cases, 'check')} that another card passes"


accusation = describe_suspect  # its name in release 0.1.0


def describe_suspects(report: Report) -> list[str]:
    """A line for each card, or one for a node all of whose cards fail alike."""
    name_card = card_namer(report)
    blames = defaultdict(set)
    for case in report.cases:
        if case.points_at and case.suite != DOCTOR:
            blames[case.node].add(case.points_at)
    lines: dict[str, str] = {}
    for suspect in report.suspects:
        if "node" in blames[suspect.node] and "card" not in blames[suspect.node]:
            checks = counted(suspect.cases, "check")
            lines.setdefault(
                suspect.node, f"{suspect.node} fails {checks} that another node passes"
            )
        else:
            lines[str(suspect)] = describe_suspect(suspect, name_card)
    return list(lines.values())


def describe_slow_cards(report: Report) -> list[str]:
    """The slowest first."""
    name_card = card_namer(report)
    by_card = defaultdict(list)
    for outlier in report.outliers:
        by_card[outlier.place].append(outlier)
    return [
        f"{name_card(place)} runs at {1 / worst.slowdown:.0%} of its peers' speed in "
        + f"{worst.timing} {worst.id}".strip()
        + (f", and stands out in {len(others)} more" if others else "")
        for place, (worst, *others) in by_card.items()
    ]


def describe_blame(case: CaseResult) -> str:
    defect = f" (known defect: {case.defect})" if case.defect else ""
    return f"points at the {case.points_at}{defect}"


def describe_run(run: Report) -> str:
    return run.title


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
