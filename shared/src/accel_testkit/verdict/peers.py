"""Holding each card against its peers, the other cards of its chip, to see where a fault lies."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from accel_testkit.results import CARD_PROBE, DOCTOR, CaseResult, Place, Report, Suspect, Verdict

_Key = tuple[str, str, str, bool]


@dataclass
class _Outcomes:
    """Where one case ran on one kind of chip."""

    failed: set[Place] = field(default_factory=set)
    passed: set[Place] = field(default_factory=set)
    skipped: set[Place] = field(default_factory=set)
    failing_cards: Counter[str] = field(default_factory=Counter)
    """By node."""
    passing_nodes: set[str] = field(default_factory=set)
    passing_stacks: set[frozenset[tuple[str, str]]] = field(default_factory=set)


def _went_wrong(case: CaseResult) -> bool:
    return case.verdict.failed or case.verdict is Verdict.KNOWN


def _outcomes_of_failures(report: Report) -> list[tuple[CaseResult, _Outcomes]]:
    runs = report.each_run()
    stacks = [frozenset(run.versions.items()) for run in runs]

    def key(case: CaseResult) -> _Key:
        return (*case.key, runs[case.run].chip, runs[case.run].simulated)

    failures = [case for case in report.cases if _went_wrong(case)]
    failing_ids = {case.id for case in failures}
    outcomes: dict[_Key, _Outcomes] = defaultdict(_Outcomes)
    for case in (case for case in report.cases if case.id in failing_ids):
        found = outcomes[key(case)]
        if case.verdict is Verdict.PASS:
            found.passed.add(case.place)
            found.passing_nodes.add(case.node)
            found.passing_stacks.add(stacks[case.run])
        elif not _went_wrong(case):
            found.skipped.add(case.place)
        elif case.place not in found.failed:
            found.failed.add(case.place)
            found.failing_cards[case.node] += 1
    return [(case, outcomes[key(case)]) for case in failures]


def _has_another(places: set[Place], place: Place) -> bool:
    return any(each != place for each in places)


def odd_failures(report: Report) -> list[CaseResult]:
    """Failures, accepted or not, that a peer does not have."""
    return [
        case
        for case, found in _outcomes_of_failures(report)
        if _has_another(found.passed, case.place) or _has_another(found.skipped, case.place)
    ]


def find_suspects(report: Report) -> list[Suspect]:
    blamed = Counter(
        case.place
        for case, found in _outcomes_of_failures(report)
        if case.suite != DOCTOR
        and (case.area == CARD_PROBE or _has_another(found.passed, case.place))
    )
    return [Suspect(*place, count) for place, count in blamed.most_common()]


def assign_blame(report: Report) -> None:
    """Set `points_at` of each failure."""
    runs = report.each_run()
    for case, found in _outcomes_of_failures(report):
        case.points_at = _blame(case, found, runs[case.run])


def _blame(case: CaseResult, found: _Outcomes, run: Report) -> str:
    if case.suite == DOCTOR:
        return "node"
    if case.area == CARD_PROBE:
        return "card"
    if case.nodes > 1 and not case.defect:
        return "link, node or release"  # one fault fails it on every node of the job
    if not _has_another(found.passed, case.place):
        if case.defect or len(found.failing_cards) > 1:
            return "release"
        return "node or release" if len(found.failed) > 1 else "card, node or release"
    if case.node in found.passing_nodes:
        return "card"
    if frozenset(run.versions.items()) not in found.passing_stacks:
        return "release"  # it passes only where other versions are installed
    return "node" if found.failing_cards[case.node] > 1 or not run.per_card else "card or node"
