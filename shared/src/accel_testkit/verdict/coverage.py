"""The one table of what is due and what was seen: a row for each suite on each card or node."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from accel_testkit.results import (
    CARD_PROBE,
    DOCTOR,
    WORKER_EXIT,
    CardAddress,
    CaseResult,
    Defect,
    Due,
    Report,
    Subject,
)

NOT_CASES = (CARD_PROBE, WORKER_EXIT)


@dataclass
class Node:
    name: str
    runs: list[Report] = field(default_factory=list)
    cards: set[int] = field(default_factory=set)
    """All that its driver lists, and any others that a run saw."""
    addresses: dict[int, CardAddress] = field(default_factory=dict)
    suites: dict[str, None] = field(default_factory=dict)
    """Those that are due, in order."""
    cards_due: int = 0
    cards_due_by: str = ""
    """Who says that it should have so many cards."""

    @property
    def chip(self) -> str:
        return next((run.chip for run in self.runs if run.chip and run.device != "cpu"), "")


@dataclass
class Row:
    suite: str
    subject: Subject
    """A card, or the node if the suite's cases take all cards at once."""
    span: str = ""
    runs: list[Report] = field(default_factory=list)
    cases: list[CaseResult] = field(default_factory=list)

    @property
    def areas_due(self) -> set[str]:
        areas = {case.area for case in self.cases}
        for run in self.runs:
            areas.update(run.expected.areas)
        return areas.difference(NOT_CASES, *(run.expected.optional_areas for run in self.runs))


@dataclass
class Coverage:
    report: Report
    runs: list[Report]
    """Each with its own cases, in the order of `CaseResult.run`."""
    nodes: dict[str, Node]
    rows: list[Row]
    cards_due: dict[tuple[str, str], set[int]]
    cards_tested: dict[tuple[str, str], set[int]]
    """These two go by suite and node."""
    baseline: list[Due]

    def defect_of(self, case: CaseResult) -> Defect | None:
        """The shipped defect that explains the case. Only those name a release."""
        defects = self.runs[case.run].defects if case.defect else ()
        return next((each for each in defects if each.name == case.defect and each.release), None)

    def node_subjects(self, runs: Iterable[Report]) -> list[Subject]:
        return [Subject(name) for name in dict.fromkeys(run.node for run in runs)]


def stands_for_node(run: Report) -> bool:
    return run.on_hardware or run.expected.rehearsal


def build_coverage(report: Report) -> Coverage:
    runs = report.split_runs()
    comparisons = [each.comparison for each in (report, *report.runs) if each.comparison]
    baseline = list(dict.fromkeys(due for each in comparisons for due in each.due))
    nodes = _find_nodes(runs)
    _add_due_suites(nodes, report)
    _add_due_cards(nodes, report, baseline)
    due: dict[tuple[str, str], set[int]] = defaultdict(set)
    for run in filter(_tests_cards, runs):
        if run.device != "cpu":  # a host form has no cards to miss
            known = nodes[run.node].cards if stands_for_node(run) else _cards_listed(run)
            due[run.suite, run.node] |= known
        due[run.suite, run.node] |= _cards_tested(run)
    return Coverage(report, runs, nodes, _fill_rows(runs), due, _tested_by_suite(runs), baseline)


def count_tested_cards(runs: Sequence[Report]) -> dict[tuple[str, str], int]:
    return {key: len(cards) for key, cards in _tested_by_suite(runs).items()}


def _tests_cards(run: Report) -> bool:
    return run.suite != DOCTOR and not run.span


def _tested_by_suite(runs: Sequence[Report]) -> dict[tuple[str, str], set[int]]:
    tested: dict[tuple[str, str], set[int]] = defaultdict(set)
    for run in filter(_tests_cards, runs):
        tested[run.suite, run.node] |= _cards_tested(run)
    return tested


def _cards_tested(run: Report) -> set[int]:
    return run.tested_cards if run.per_card else _cards_visible(run)


def _cards_visible(run: Report) -> set[int]:
    return set(run.visible or range(run.cards_present))


def _cards_listed(run: Report) -> set[int]:
    listed = {each["card"] for each in run.doctor.get("cards", ())}
    if not run.visible:  # stored results may list only the visible chips, and count the others
        counts = re.findall(r"(?:^|, )(\d{1,3}) x ", run.doctor.get("chip", ""))
        listed.update(range(sum(map(int, counts))))
    return listed | _cards_visible(run) | _cards_tested(run)


def _find_nodes(runs: Sequence[Report]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for run in runs:
        node = nodes.setdefault(run.node, Node(run.node))
        node.runs.append(run)
        for each in run.doctor.get("cards", ()):
            keys = ("card", "npu", "chip", "serial", "pci")
            address = CardAddress(**{key: each[key] for key in keys if each.get(key) is not None})
            node.addresses.setdefault(address.card, address)
        if _tests_cards(run):
            node.cards |= _cards_tested(run) if run.device == "cpu" else _cards_listed(run)
    return nodes


def _add_due_suites(nodes: dict[str, Node], report: Report) -> None:
    """A node owes the suites that it announced, and those that nodes of its kind ran in full."""
    of_hardware: dict[str, dict[str, None]] = defaultdict(dict)
    for run in report.each_run():
        if not run.is_shard:
            of_hardware[run.hardware][run.suite] = None
    for node in nodes.values():
        left_out = {each.suite for run in node.runs for each in run.expected.left_out}
        for run in node.runs:
            due = (*run.expected.suites, run.suite, *of_hardware[run.hardware])
            node.suites |= {suite: None for suite in due if suite not in left_out}


def _add_due_cards(nodes: dict[str, Node], report: Report, baseline: Sequence[Due]) -> None:
    most: dict[str, int] = defaultdict(int)
    for node in nodes.values():
        most[node.chip] = max(most[node.chip], len(node.cards))
    before: dict[str, int] = defaultdict(int)
    for due in baseline:
        before[due.node] = max(before[due.node], due.cards)
    # A node that the baseline lacks is held to the smallest that it has.
    smallest = min(before.values(), default=0)
    for node in nodes.values():
        if asked := max(each.expected.cards for each in (report, *node.runs)):
            node.cards_due, node.cards_due_by = asked, "expected"
        elif (earlier := before.get(node.name, smallest)) >= most[node.chip]:
            node.cards_due, node.cards_due_by = earlier, "the baseline"
        else:
            node.cards_due, node.cards_due_by = most[node.chip], "its peers"


def _fill_rows(runs: Sequence[Report]) -> list[Row]:
    rows: dict[tuple[str, Subject, str], Row] = {}
    for run in runs:
        own: dict[int | None, Row] = {}
        for card in sorted(run.tested_cards) if run.per_card else [None]:
            key = (run.suite, Subject(run.node, card), run.span)
            own[card] = rows.setdefault(key, Row(*key))
            own[card].runs.append(run)
        for case in run.cases:
            own[case.card if run.per_card else None].cases.append(case)
    return list(rows.values())
