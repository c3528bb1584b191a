"""Where each failure lies: with a card, a link, a node, the path between two, or the release."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from accel_testkit.results import (
    CARD_PROBE,
    DOCTOR,
    WORKER_EXIT,
    CaseResult,
    Report,
    Subject,
    Verdict,
)
from accel_testkit.stack import name_release
from accel_testkit.verdict import pairs
from accel_testkit.verdict.coverage import Coverage, Row
from accel_testkit.verdict.parts import by_node, fold, link_between

PATH = "path between nodes"
# These belong to the node, whichever release runs on it.
_OF_THE_NODE = ("driver", "firmware", "amdgpu")
_Stack = frozenset[tuple[str, str]]


class Blame(NamedTuple):
    subjects: tuple[Subject, ...]
    points_at: str
    is_certain: bool = True
    """Each of the subjects is at fault, and not only one of them."""


@dataclass
class Outcomes:
    """Where one case ran among peers, and on which releases."""

    by_verdict: dict[Verdict, dict[Subject, _Stack]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def elsewhere(self, subject: Subject, stack: _Stack, *verdicts: Verdict) -> bool:
        """Whether a peer with the same releases has one of the verdicts."""
        return any(self._on_stack[each, stack] - {subject} for each in verdicts)

    @cached_property
    def _on_stack(self) -> dict[tuple[Verdict, _Stack], set[Subject]]:
        """Two for each are enough to tell whether there is another."""
        found: dict[tuple[Verdict, _Stack], set[Subject]] = defaultdict(set)
        for verdict, places in self.by_verdict.items():
            for place, stack in places.items():
                if len(found[verdict, stack]) < 2:
                    found[verdict, stack].add(place)
        return found

    @cached_property
    def failing(self) -> dict[str, list[Subject]]:
        groups = (places for verdict, places in self.by_verdict.items() if went_wrong(verdict))
        return by_node(place for places in groups for place in places)


def went_wrong(verdict: Verdict) -> bool:
    return verdict.failed or verdict is Verdict.KNOWN


class Peers:
    """Cards of one chip are peers, and so are nodes that have as many of them."""

    def __init__(self, table: Coverage) -> None:
        self.stacks = [
            frozenset(each for each in run.versions.items() if each[0] not in _OF_THE_NODE)
            for run in table.runs
        ]
        self._kinds = [
            (run.suite, run.chip, run.simulated, run.per_card or run.cards_present)
            for run in table.runs
        ]
        self._outcomes: dict[object, Outcomes] = defaultdict(Outcomes)
        of_interest = {case.id for case in table.report.cases if case.verdict is not Verdict.PASS}
        exits = {case.id for case in table.report.cases if case.area == WORKER_EXIT}
        for row in table.rows:
            cases = [case for case in row.cases if case.id in of_interest]
            # A worker that ends well leaves no result.
            for name in exits - {case.id for case in cases} if row.cases else ():
                cases.append(CaseResult(name, Verdict.PASS, run=row.cases[0].run))
            for case in cases:
                self.of(case).by_verdict[case.verdict][row.subject] = self.stacks[case.run]

    def of(self, case: CaseResult) -> Outcomes:
        return self._outcomes[self._kinds[case.run], case.id, case.nodes > 1]

    def have(self, row: Row, case: CaseResult, *verdicts: Verdict) -> bool:
        return self.of(case).elsewhere(row.subject, self.stacks[case.run], *verdicts)


class Blamer:
    """Parts that are known to be bad explain the failures of the cases that involve them."""

    def __init__(self, table: Coverage, peers: Peers, sick: Iterable[Subject]) -> None:
        """`sick` are the parts that something other than a failed case shows to be bad."""
        self._table = table
        self._peers = peers
        wrong = [(row, c) for row in table.rows for c in row.cases if went_wrong(c.verdict)]
        self._groups = _groups_of_nodes(table, [case for _, case in wrong])
        self._paths: list[tuple[str, str]] = []
        proven = [self._own_part(row, case) for row, case in wrong]
        self._sick = {node: set(parts) for node, parts in by_node(sick).items()}
        self._add_sick(filter(None, proven))
        self._add_sick(self._bad_links([case for _, case in wrong]))
        self._add_sick(self._bad_nodes_by_pairs())
        # Only a node with no bad part is itself blamed for what takes all its cards.
        self._add_sick(
            [row.subject for row, case in wrong if self._only_this_node_fails(row, case)]
        )
        self._folded: dict[Subject, Subject] = {}
        for node, parts in self._sick.items():
            self._folded |= fold(parts, table.nodes[node].cards)
        self._across: dict[object, Blame] = {}
        self.blames = [
            (case, self._blame(row, case, part))
            for (row, case), part in zip(wrong, proven, strict=True)
        ]

    def explain(self, part: Subject) -> Subject:
        return self._folded.get(part, part)

    def bad_parts_of(self, node: str) -> tuple[Subject, ...]:
        return tuple(sorted({self._folded[part] for part in self._sick.get(node, ())}, key=str))

    def _add_sick(self, parts: Iterable[Subject]) -> None:
        for part in parts:
            self._sick.setdefault(part.node, set()).add(part)

    def _is_odd(self, row: Row, case: CaseResult) -> bool:
        """A peer with the same releases is free of it."""
        defect = self._table.defect_of(case)
        if case.nodes > 1 or (defect and defect.intermittent):
            return False
        if case.verdict is not Verdict.KNOWN:
            return self._peers.have(row, case, Verdict.PASS, Verdict.FALLBACK)
        return self._peers.have(row, case, Verdict.PASS, Verdict.FALLBACK, Verdict.UNSUPPORTED)

    def _own_part(self, row: Row, case: CaseResult) -> Subject | None:
        """The card, if the failure shows it to be bad by itself."""
        run, card = self._table.runs[case.run], row.subject
        if card.card is None:
            return None
        if self._is_odd(row, case):
            has_others = len(self._table.cards_due[run.suite, run.node]) > 1
            return card if has_others or run.proves_health else Subject(card.node)
        if case.verdict is Verdict.KNOWN or case.defect:
            return None
        failing = self._peers.of(case).failing
        is_alone = len(failing) == 1 and len(failing[card.node]) == 1
        return card if case.area == CARD_PROBE or (run.proves_health and is_alone) else None

    def _only_this_node_fails(self, row: Row, case: CaseResult) -> bool:
        is_unexplained = row.subject.is_node and row.subject.node not in self._sick
        return is_unexplained and case.suite != DOCTOR and self._is_odd(row, case)

    def _bad_links(self, cases: Sequence[CaseResult]) -> list[Subject]:
        """From the fact `bad_links`, in which a case gives pairs of its job's ranks."""
        found = []
        between_nodes = set()
        for case in (case for case in cases if case.verdict.failed):
            run = self._table.runs[case.run]
            members = self._groups[_group_key(run)] if case.nodes > 1 else [run]
            for ranks in _pairs_in(case.facts.get("bad_links")):
                one, other = (_card_of_rank(rank, members, case.nodes) for rank in ranks)
                if one and other and one.node == other.node:
                    found.append(link_between(one.node, *one.cards, *other.cards))
                elif one and other:
                    between_nodes.add(frozenset((one, other)))
        # A card that is at one end of every bad link between nodes has a bad port.
        ends = Counter(end for link in between_nodes for end in link)
        if len(between_nodes) > 1:
            found += [end for end, count in ends.items() if count == len(between_nodes)]
        return found

    def _bad_nodes_by_pairs(self) -> list[Subject]:
        trials: dict[str, dict[tuple[str, str], bool]] = defaultdict(dict)
        found = []
        for (suite, _, span), members in self._groups.items():
            # A node that died in the middle had no time to record a cause.
            found += [Subject(run.node) for run in members if not run.complete and not run.error]
            if span.startswith(pairs.TRIAL_PREFIX) and len(members) == 2:
                has_passed = all(run.complete and not run.failures() for run in members)
                trials[suite][members[0].node, members[1].node] = has_passed
        for passed in trials.values():
            bad, paths = pairs.trace(passed)
            found += map(Subject, bad)
            self._paths += paths
        return [node for node in found if node.node not in self._sick]

    def _blame(self, row: Row, case: CaseResult, part: Subject | None) -> Blame:
        run, outcomes = self._table.runs[case.run], self._peers.of(case)
        stack = self._peers.stacks[case.run]
        if case.suite == DOCTOR:
            return Blame((row.subject,), "node")
        if part:
            return _of_parts([self.explain(part)])
        defect = self._table.defect_of(case)
        release = Subject(release=defect.release if defect else name_release(run.versions))
        bad_parts = self.bad_parts_of(run.node)
        if bad_parts and row.subject.is_node and self._is_odd(row, case):
            return _of_parts(bad_parts)
        if case.defect:
            return Blame((release,), "release")
        if case.nodes > 1:
            key = _group_key(run)
            if key not in self._across:
                self._across[key] = self._blame_across(self._groups[key], release)
            return self._across[key]
        passing = next(iter(outcomes.by_verdict[Verdict.PASS].values()), stack)
        if differing := sorted(dict(stack - passing)):  # it passes only with other versions
            return Blame((Subject(release=name_release(run.versions, differing)),), "release")
        is_only_here = len(outcomes.failing) == 1
        if bad_parts and row.subject.is_node and (is_only_here or case.facts.get("bad_links")):
            return _of_parts(bad_parts)
        if not is_only_here:
            return Blame((release,), "release")
        failing = outcomes.failing[run.node]
        if all(each in self._folded for each in failing):
            return _of_parts([self.explain(row.subject)])
        if len(failing) == 1 and row.subject.card is not None and run.device != "cpu":
            return Blame((row.subject, release), "card, node or release", is_certain=False)
        return Blame((Subject(run.node), release), "node or release", is_certain=False)

    def _blame_across(self, members: Sequence[Report], release: Subject) -> Blame:
        """One fault fails the case on every node of the group."""
        names = dict.fromkeys(run.node for run in members)
        if bad_parts := [part for name in names for part in self.bad_parts_of(name)]:
            return _of_parts(bad_parts)
        if ends := [end for path in self._paths if names.keys() >= set(path) for end in path]:
            return Blame(tuple(map(Subject, dict.fromkeys(ends))), PATH, is_certain=False)
        return Blame((*map(Subject, names), release), "link, node or release", is_certain=False)


def _of_parts(parts: Sequence[Subject]) -> Blame:
    kinds = ("link" if part.link else "node" if part.is_node else "card" for part in parts)
    return Blame(tuple(parts), " and ".join(dict.fromkeys(kinds)))


def _group_key(run: Report) -> tuple[str, str, str]:
    return run.suite, run.job, run.span


def _groups_of_nodes(
    table: Coverage, failures: Sequence[CaseResult]
) -> dict[tuple[str, str, str], list[Report]]:
    """The runs that took cases across nodes together, in the order of their ranks."""
    keys = {_group_key(table.runs[case.run]) for case in failures if case.nodes > 1}
    failed_suites = {suite for suite, _, _ in keys}
    groups = defaultdict(list)
    for run in sorted(table.runs, key=lambda run: run.rank.index if run.rank else 0):
        is_trial = run.span.startswith(pairs.TRIAL_PREFIX) and run.suite in failed_suites
        if is_trial or _group_key(run) in keys:
            groups[_group_key(run)].append(run)
    return groups


def _pairs_in(fact: object) -> list[list[int]]:
    def is_pair(each: object) -> bool:
        return isinstance(each, list) and [type(rank) for rank in each] == [int, int]

    return [each for each in fact if is_pair(each)] if isinstance(fact, list) else []


def _card_of_rank(rank: int, members: Sequence[Report], nodes: int) -> Subject | None:
    """Ranks are numbered node by node, one to a card. None if the runs cannot tell."""
    node, card = divmod(rank, members[0].cards_present or 1) if nodes > 1 else (0, rank)
    if len(members) != nodes or not 0 <= node < nodes:
        return None
    cards = members[node].visible or range(members[node].cards_present)
    return Subject(members[node].node, cards[card]) if 0 <= card < len(cards) else None
