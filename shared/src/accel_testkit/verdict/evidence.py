"""All that the rules look at: the table of coverage, and what follows from it once for all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from accel_testkit.results import Report, Subject, Verdict
from accel_testkit.verdict.blame import Blamer, Peers
from accel_testkit.verdict.coverage import Coverage, build_coverage
from accel_testkit.verdict.speed import slower_than_peers

DIGEST_SUFFIX = "_digest"


class Finding(NamedTuple):
    """What a rule's finder yields. The last three take the place of the rule's own."""

    subjects: Sequence[Subject]
    evidence: str
    action: str = ""
    drain: bool | None = None
    rule: str = ""


class OddAnswer(NamedTuple):
    subjects: list[Subject]
    case: str
    is_outvoted: bool
    """Or else no answer has a majority, and these are all the cards."""


class Evidence:
    def __init__(self, report: Report) -> None:
        self.table = build_coverage(report)
        self.peers = Peers(self.table)
        self.outliers, self.speed_plots = slower_than_peers(self.table.runs)
        self.odd_answers = _odd_answers(self.table)
        faulty = (part for each in self.health_findings("faulty") for part in each.subjects)
        sick = [part for part in faulty if not part.is_node]
        sick += [card for odd in self.odd_answers if odd.is_outvoted for card in odd.subjects]
        self.blamer = Blamer(self.table, self.peers, sick)

    def health_findings(self, state: str) -> list[Finding]:
        return [
            Finding([Subject(run.node, each.card)], each.evidence, each.action, rule=each.rule)
            for run in self.table.runs
            for each in run.health
            if each.state == state
        ]

    def bad_parts_within(self, subject: Subject) -> Sequence[Subject]:
        return self.blamer.bad_parts_of(subject.node) if subject.is_node else ()


def _odd_answers(table: Coverage) -> list[OddAnswer]:
    """Cards of one chip and release that get the same inputs must record the same digest."""
    answers: dict[tuple[object, ...], dict[Subject, str]] = defaultdict(dict)
    alike = [(run.chip, run.level, run.seed, frozenset(run.versions.items())) for run in table.runs]
    for row in table.rows:
        for case in row.cases:
            for name, value in case.facts.items() if case.verdict is Verdict.PASS else ():
                if name.endswith(DIGEST_SUFFIX):
                    answers[case.id, case.suite, name, alike[case.run]][row.subject] = str(value)
    found = []
    for (case_id, *_), digests in answers.items():
        (usual, most), *others = Counter(digests.values()).most_common()
        if others:
            is_outvoted = most > others[0][1]
            odd = [card for card, digest in digests.items() if digest != usual or not is_outvoted]
            found.append(OddAnswer(odd, str(case_id), is_outvoted))
    return found
