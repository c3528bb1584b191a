"""What changed between two sets of results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from accel_testkit.context import LEVELS
from accel_testkit.results import (
    WRONG_ANSWER,
    CaseResult,
    Change,
    Comparison,
    Due,
    Report,
    Verdict,
)
from accel_testkit.text import counted, some_of
from accel_testkit.verdict.coverage import count_tested_cards
from accel_testkit.verdict.speed import SHOWN_TIME_SUFFIXES, is_figure, slower_than_baseline

SLOWDOWN = 1.5
# A case's own time includes its set-up, and is too noisy to judge below this.
NOISE_SECONDS = 0.1
# How much a verdict shows to work. A crash or a hang is worth 0.
_WORTH = {
    Verdict.PASS: 5,
    Verdict.FALLBACK: 4,
    Verdict.UNSUPPORTED: 3,
    Verdict.KNOWN: 2,
    Verdict.FAIL: 1,
}


@dataclass(frozen=True)
class Baseline:
    path: Path
    report: Report


def compare(baseline: Baseline, new: Report, slowdown: float = SLOWDOWN) -> Comparison:
    old = _before_its_regressions(baseline.report)
    comparison = Comparison(str(baseline.path), versions=_version_changes(old, new))
    comparison.warnings = list(_warnings(old, new))
    timed_alike = _devices(old) == _devices(new)
    earlier: dict[tuple[object, ...], CaseResult] = {}
    for case in old.cases:
        for address in _addresses(case):
            if address not in earlier or _worth(case) > _worth(earlier[address]):
                earlier[address] = case
    brought = _wrong_answer_defects(new)
    for case in new.cases:
        before = next((earlier[each] for each in _addresses(case) if each in earlier), None)
        if change := _verdict_change(before, case, brought):
            comparison.changes.append(change)
        elif case.verdict.failed:
            comparison.still_failing += 1
        elif before and timed_alike and case.verdict is before.verdict is Verdict.PASS:
            comparison.changes += _slowdowns(before, case, slowdown)
    _add_missing(comparison, old, new, earlier)
    comparison.due = [] if new.filtered or new.is_shard else _due(old, new)
    comparison.outliers = slower_than_baseline(old.split_runs(), new.split_runs())
    return comparison


def _wrong_answer_defects(report: Report) -> set[str]:
    """Those that are shipped, and not accepted."""
    return {
        defect.name
        for run in report.each_run()
        for defect in run.defects
        if defect.release and defect.effect == WRONG_ANSWER
        if defect.name not in (*run.expected.accepted, *report.expected.accepted)
    }


def _before_its_regressions(report: Report) -> Report:
    """A regression stays one when the run that showed it is the baseline of a retry."""
    comparisons = [each.comparison for each in (report, *report.runs) if each.comparison]
    changes = {(c.suite, c.id, c.place): c for each in comparisons for c in each.regressions()}
    if not changes:
        return report
    verdicts = {verdict.value: verdict for verdict in Verdict}
    cases = []
    for case in report.cases:
        change = changes.pop((*case.key, str(case.place)), None)
        if change is None:
            cases.append(case)
        elif change.before in verdicts:
            cases.append(replace(case, verdict=verdicts[change.before]))
    for vanished in changes.values():
        if vanished.before in verdicts:
            cases.append(CaseResult(vanished.id, verdicts[vanished.before], suite=vanished.suite))
    return replace(report, cases=cases)


def _due(old: Report, new: Report) -> list[Due]:
    """What a baseline fell short of is due too, so that a retry cannot lower the bar."""
    cards = count_tested_cards(old.split_runs())
    for due in old.comparison.due if old.comparison else ():
        cards[due.suite, due.node] = max(due.cards, cards.get((due.suite, due.node), 0))
    # One run can be held against a whole fleet, and owes only its own suite.
    return [Due(*key, count) for key, count in cards.items() if new.runs or key[0] == new.suite]


def _addresses(case: CaseResult) -> list[tuple[object, ...]]:
    """The closest match first: a baseline may come from this card, or from a reference node."""
    return [(case.key, case.card, case.node), (case.key, case.card), (case.key,)]


def _worth(case: CaseResult) -> int:
    return _WORTH.get(case.verdict, 0)


def _change(kind: str, case: CaseResult, before: str, after: str, regression: bool) -> Change:
    return Change(kind, case.suite, case.id, str(case.place), before, after, regression, case.repro)


def _verdict_change(
    before: CaseResult | None, case: CaseResult, wrong_answers: Collection[str]
) -> Change | None:
    if before and _worth(before) == _worth(case):
        return None
    worse = before is not None and _worth(case) < _worth(before)
    if before and before.verdict.failed and case.verdict.failed and not worse:
        return None
    if case.verdict.failed:
        kind, worse = "new failure", True
    elif before is None:
        kind = "added"
    elif case.verdict is Verdict.KNOWN:
        kind, worse = "became known", worse and case.defect in wrong_answers
    elif case.verdict is Verdict.PASS:
        kind = "fixed"
    else:
        kind = f"became {case.verdict.value}"
    change = _change(kind, case, before.verdict.value if before else "", case.verdict.value, worse)
    change.defect = case.defect if worse and case.verdict is Verdict.KNOWN else ""
    return change


def _slowdowns(before: CaseResult, case: CaseResult, factor: float) -> Iterator[Change]:
    if case.seconds > max(before.seconds * factor, before.seconds + NOISE_SECONDS):
        yield _change("slower", case, f"{before.seconds:.3g} s", f"{case.seconds:.3g} s", False)
    for name, now in case.facts.items():
        then = before.facts.get(name, 0)
        is_time = name.endswith(SHOWN_TIME_SUFFIXES) and is_figure(then) and is_figure(now)
        if is_time and now / then > factor:
            yield _change("slower", case, f"{name} {then:.4g}", f"{name} {now:.4g}", False)


def _add_missing(
    comparison: Comparison, old: Report, new: Report, earlier: dict[tuple[object, ...], CaseResult]
) -> None:
    """A case has vanished only if the new run was meant to reach it."""
    reach = {run.suite: LEVELS.index(run.level) for run in new.each_run()}
    whole = new.complete and not new.filtered and not new.is_shard
    present = {case.key for case in new.cases}
    old_runs = old.each_run()
    left_out = 0
    for key in dict.fromkeys(case.key for case in old.cases if case.key not in present):
        case = earlier[(key,)]
        if whole and reach.get(case.suite, -1) >= LEVELS.index(old_runs[case.run].level):
            worked = case.verdict in (Verdict.PASS, Verdict.FALLBACK)
            comparison.changes.append(_change("vanished", case, case.verdict.value, "", worked))
        else:
            left_out += 1
    if left_out:
        comparison.warnings.append(
            f"the new run covers less, and leaves out {counted(left_out, 'case')} of the baseline"
        )


def _devices(report: Report) -> set[tuple[str, bool]]:
    return {(run.device, run.simulated) for run in report.each_run()}


def _warnings(old: Report, new: Report) -> Iterator[str]:
    if len({simulated for _, simulated in _devices(old) | _devices(new)}) > 1:
        yield "simulated and real runs are mixed: a difference may be the simulator's"
    if _devices(old) != _devices(new):
        yield f"the devices differ ({old.device}, then {new.device}), so times are not compared"
    if old.seed != new.seed:
        yield f"the seeds differ ({old.seed}, then {new.seed}), and so do the inputs"
    for name, report in (("baseline", old), ("new run", new)):
        if not report.complete:
            yield f"the {name} is incomplete"
    before, after = ({case.place for case in report.cases} for report in (old, new))
    if len(after) < len(before):
        yield f"the baseline has more cards; no results for {some_of(sorted(before - after))}"


def versions_in(report: Report) -> dict[str, str]:
    """With the chip. Where the runs of a merged report disagree, all their values."""
    values = defaultdict(set)
    for run in (run for run in report.each_run() if not run.span):
        chip = {"chip": str(run.environment["chip"])} if "chip" in run.environment else {}
        for name, version in (chip | run.versions).items():
            values[name].add(version)
    return {name: ", ".join(sorted(each)) for name, each in values.items()}


def _version_changes(old: Report, new: Report) -> list[list[str]]:
    before, after = versions_in(old), versions_in(new)
    rows = [[name, before.get(name, ""), after.get(name, "")] for name in before | after]
    return [row for row in rows if row[1] != row[2]]
