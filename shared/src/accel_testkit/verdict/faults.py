"""What is shown to be wrong: the finders of the rules whose status is 1 or 4."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from accel_testkit.results import (
    DOCTOR,
    WRONG_ANSWER,
    CaseResult,
    Change,
    Outlier,
    Subject,
    Verdict,
)
from accel_testkit.stack import name_release
from accel_testkit.text import counted, some_of
from accel_testkit.verdict.blame import PATH, Blame
from accel_testkit.verdict.evidence import Evidence, Finding
from accel_testkit.verdict.parts import by_node, fold

_ACTIONS = {
    "card": "drain the node and reset the card; replace it if it fails again",
    "link": "drain the node, and have the link checked",
    "node": "drain the node",
    "release": "roll back, or list the failure in a --known file",
    PATH: "check the cables and switches between these nodes",
}
_UNTRACED = "run again beside more cards or nodes, to tell which it is"


def _action_on(part: Subject) -> str:
    kind = (
        "release" if part.release else "link" if part.link else "node" if part.is_node else "card"
    )
    return _ACTIONS[kind]


def _of_cases(blamed: Iterable[tuple[CaseResult, Blame]], verb: str) -> Iterator[Finding]:
    """All the failures of one part fold into one finding."""
    groups: dict[Blame, dict[object, CaseResult]] = defaultdict(dict)
    for case, blame in blamed:
        blames = [Blame((part,), "") for part in blame.subjects] if blame.is_certain else [blame]
        for each in blames:
            groups[each].setdefault(case.key, case)
    for blame, by_key in groups.items():
        cases = list(by_key.values())
        first = next((case for case in cases if case.facts.get("bad_links")), cases[0])
        suites = some_of(dict.fromkeys(case.suite for case in cases))
        reason = textwrap.shorten(first.reason.strip().partition("\n")[0], 120, placeholder=" ...")
        example = f"{first.id}: {reason}".strip(": ")
        text = f"{verb} {counted(len(cases), 'case')} of {suites}, such as {example}"
        if blame.is_certain:
            part = blame.subjects[0]
            yield Finding(blame.subjects, text, _action_on(part), drain=not part.release)
        else:
            text = f"the {blame.points_at} {text}"
            yield Finding(blame.subjects, text, _ACTIONS.get(blame.points_at, _UNTRACED), False)


def _failures(evidence: Evidence) -> list[tuple[CaseResult, Blame]]:
    blames = evidence.blamer.blames
    return [(case, blame) for case, blame in blames if case.verdict.failed and case.suite != DOCTOR]


def case_failed(evidence: Evidence) -> Iterator[Finding]:
    return _of_cases(_failures(evidence), "fails")


def installation(evidence: Evidence) -> Iterator[Finding]:
    examined = [case for case in evidence.table.report.cases if case.suite == DOCTOR]
    # What is wrong on every node may be the user's own environment.
    is_sound_elsewhere = any(case.verdict is Verdict.PASS for case in examined)
    for case in examined:
        if case.verdict.failed:
            yield Finding([Subject(case.node)], case.reason, drain=is_sound_elsewhere)


def known_on_some_cards(evidence: Evidence) -> Iterator[Finding]:
    odd = [
        (case, blame)
        for case, blame in evidence.blamer.blames
        if case.verdict is Verdict.KNOWN and blame.is_certain and blame.points_at != "release"
    ]
    return _of_cases(odd, "has known failures that did not occur on other cards, in")


def odd_answer(evidence: Evidence) -> Iterator[Finding]:
    outvoted = defaultdict(list)
    for odd in evidence.odd_answers:
        if odd.is_outvoted:
            for card in odd.subjects:
                outvoted[evidence.blamer.explain(card)].append(odd.case)
            continue
        # Two cards that differ, one of which is bad by other evidence.
        bad = [card for card in odd.subjects if card in evidence.blamer.bad_parts_of(card.node)]
        if not bad:
            yield Finding(odd.subjects, f"these disagree on {odd.case}", _UNTRACED, drain=False)
    for part, cases in outvoted.items():
        text = f"differs from its peers in {counted(len(set(cases)), 'case')}, such as {cases[0]}"
        yield Finding([part], text, _action_on(part))


def card_health(evidence: Evidence) -> list[Finding]:
    return evidence.health_findings("faulty")


def slow(evidence: Evidence) -> Iterator[Finding]:
    report = evidence.table.report
    if not report.expected.even_speed:
        return
    yield from _of_outliers(evidence, evidence.outliers, "its peers'")
    for run in (report, *report.runs):
        if not run.comparison or not run.comparison.outliers:
            continue
        comparison = run.comparison
        found = list(_of_outliers(evidence, comparison.outliers, "the baseline's"))
        upgraded = {name: now for name, _, now in filter(_is_row, comparison.versions) if now}
        nodes = {each.node for each in run.each_run()}
        if upgraded and nodes == {
            each.subjects[0].node for each in found if each.subjects[0].is_node
        }:
            release = Subject(release=name_release(upgraded, upgraded))
            yield Finding([release], f"every node {found[0].evidence}", "roll back", drain=False)
        else:
            yield from found


def _is_row(row: Sequence[str]) -> bool:
    return len(row) == 3


def _of_outliers(evidence: Evidence, outliers: Sequence[Outlier], whose: str) -> Iterator[Finding]:
    explained: dict[Subject, Subject] = {}
    for node, parts in by_node(outlier.subject for outlier in outliers).items():
        cards = evidence.table.nodes[node].cards if node in evidence.table.nodes else ()
        smaller = [part for part in parts if not part.is_node]
        bad = evidence.blamer.bad_parts_of(node)
        explained |= fold([*smaller, *bad], cards)
        # A slow or bad part slows what takes the whole node.
        culprit = next(iter([*smaller, *bad]), Subject(node))
        explained[Subject(node)] = explained.get(culprit, culprit)
    by_part = defaultdict(list)
    for outlier in outliers:
        by_part[explained[outlier.subject]].append(outlier)
    for part, (worst, *others) in by_part.items():
        text = f"runs at {1 / max(worst.slowdown, 1):.0%} of {whose} speed in {worst.timing}"
        text += f" of {worst.id}" if worst.id else ""
        text += f", and is slow in {counted(len(others), 'more measure')}" if others else ""
        yield Finding([part], text, _action_on(part) if part.link else "")


def _regressions(evidence: Evidence) -> list[Change]:
    report = evidence.table.report
    comparisons = [each.comparison for each in (report, *report.runs) if each.comparison]
    return [change for each in comparisons for change in each.regressions()]


def regression(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    changes = [change for change in _regressions(evidence) if not change.defect]
    places = {(change.suite, change.id, change.place): change for change in changes}
    failing = [(c, blame) for c, blame in _failures(evidence) if (*c.key, str(c.place)) in places]
    yield from _of_cases(failing, "newly fails")
    for case, _ in failing:
        places.pop((*case.key, str(case.place)), None)
    # What no longer passes where a peer still does is that part's doing, and else the release's.
    groups = defaultdict(list)
    for row in table.rows if places else ():
        for case in row.cases:
            key = (*case.key, str(case.place))
            if key in places and evidence.peers.have(row, case, Verdict.PASS):
                groups[row.subject].append(places.pop(key))
    if places:
        groups[Subject(release=name_release(table.runs[0].versions))] = list(places.values())
    for part, lost in groups.items():
        examples = some_of(dict.fromkeys(f"{change.kind}: {change.id}" for change in lost), 2)
        text = f"{counted(len(lost), 'case')} regressed ({examples})"
        yield Finding([part], text, "roll back" if part.release else "run again", drain=False)


def _wrong_answers(evidence: Evidence) -> dict[tuple[str, str], str]:
    """The cause of each unaccepted one, by release and name."""
    accepted = evidence.table.report.expected.accepted
    found = {}
    for run in evidence.table.runs:
        for defect in run.defects:
            # Results that were stored before defects had an effect say it in the cause.
            is_wrong = defect.effect == WRONG_ANSWER and bool(defect.release)
            is_wrong = is_wrong or (not defect.effect and defect.cause.startswith("WRONG ANSWER"))
            if is_wrong and defect.name not in (*accepted, *run.expected.accepted):
                found[defect.release or name_release(run.versions), defect.name] = defect.cause
    return found


def release_defect(evidence: Evidence) -> Iterator[Finding]:
    for (release, name), cause in _wrong_answers(evidence).items():
        text = f"silently gives wrong answers, by the defect {name}: {cause}"
        action = f"change the release, or accept the defect with --accept {name}"
        yield Finding([Subject(release=release)], text, action)


def release_regression(evidence: Evidence) -> Iterator[Finding]:
    brought = {change.defect for change in _regressions(evidence)}
    for release, name in _wrong_answers(evidence):
        if name in brought:
            yield Finding([Subject(release=release)], f"brings {name}, which the baseline lacks")
