"""The numbers behind the page's grid of cards against suites, and its plots of slow cards."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from accel_testkit.reports.figures import Cell
from accel_testkit.results import Place, Report, Verdict
from accel_testkit.verdict import split_runs
from accel_testkit.verdict.timings import Timing, gather_samples

# With more rows than this, the sound cards are folded away.
MAX_OPEN_ROWS = 32
MAX_STRIPS = 6
_TICKS = (0.25, 0.5, 0.8, 1, 1.25, 1.5, 2, 4, 10)


@dataclass
class Row:
    place: Place
    cells: dict[str, Cell] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def note(self, fault: str) -> None:
        if fault not in self.faults:
            self.faults.append(fault)


@dataclass
class Node:
    rows: list[Row]
    whole: dict[str, Cell | None]
    """The suites that take the node as a whole."""


@dataclass
class Grid:
    suites: list[str]
    shown: list[Node]
    folded: list[Node] = field(default_factory=list)
    """A large grid shows only the rows with a fault, and keeps the whole here."""
    totals: dict[str, Cell] = field(default_factory=dict)


@dataclass
class Dot:
    x: float
    """In percent of the width."""
    label: str = ""


@dataclass
class Strip:
    title: str
    ticks: list[Dot]
    dots: list[Dot]
    outliers: list[Dot]


def fleet_grid(report: Report) -> Grid:
    runs = split_runs(report)
    suites = list(dict.fromkeys(name for run in runs for name in (*run.expected.suites, run.suite)))
    # A host form has one result for the node, like a suite that takes all cards at once.
    by_card = {
        run.suite for run in runs if run.per_card and (run.device != "cpu" or any(run.cards))
    }
    nodes = _fill_nodes(report, runs, [suite for suite in suites if suite not in by_card])
    if sum(len(node.rows) for node in nodes) <= MAX_OPEN_ROWS:
        return Grid(suites, nodes)
    totals: dict[str, Cell] = defaultdict(Cell)
    for index, case in enumerate(report.cases):
        totals[case.suite].add(case, index)
    troubled = (
        Node([row for row in node.rows if _is_troubled(node, row, suites)], node.whole)
        for node in nodes
    )
    return Grid(suites, [node for node in troubled if node.rows], nodes, totals)


def _fill_nodes(report: Report, runs: list[Report], whole_suites: list[str]) -> list[Node]:
    cards_of: dict[str, set[int]] = defaultdict(set)
    for run in runs:
        if run.suite not in whole_suites:
            cards_of[run.chip] |= run.tested_cards
    rows: dict[str, dict[int, Row]] = defaultdict(dict)
    for run in runs:
        # The cards of its peers, so that a lost card shows as a row that was not run.
        cards = run.tested_cards if run.is_shard else cards_of[run.chip] | run.tested_cards
        for card in cards or {0}:
            rows[run.node].setdefault(card, Row(Place(run.node, card)))
    wholes: dict[str, dict[str, Cell]] = defaultdict(dict)
    for index, case in enumerate(report.cases):
        row = rows[case.node][case.card]
        cells = wholes[case.node] if case.suite in whole_suites else row.cells
        if case.suite not in cells:
            cells[case.suite] = Cell()
        cells[case.suite].add(case, index)
        if case.verdict.failed or case.points_at not in ("", "release"):
            row.note(case.points_at)
    for outlier in report.outliers:
        rows[outlier.node][outlier.card].note("slow")
    return [
        Node(
            [by_card[card] for card in sorted(by_card)],
            {suite: wholes[node].get(suite) for suite in whole_suites},
        )
        for node, by_card in sorted(rows.items())
    ]


def _is_troubled(node: Node, row: Row, suites: list[str]) -> bool:
    """By something of its own: a release's failure is on every card."""
    cells = [node.whole.get(suite) or row.cells.get(suite) for suite in suites]
    has_gap = any(cell is None or not cell.counts.get(Verdict.PASS) for cell in cells)
    return has_gap or any(fault != "release" for fault in row.faults)


def strip_plots(report: Report) -> list[Strip]:
    """For each slow card, the timing in which it stands out most."""
    if not report.outliers:
        return []
    slow = defaultdict(list)
    worst: dict[Place, Timing] = {}
    for outlier in report.outliers:
        timing = Timing(outlier.chip, outlier.suite, outlier.id, outlier.timing)
        slow[timing].append(outlier.place)
        worst.setdefault(outlier.place, timing)
    samples = {sample.timing: sample.slowdowns for sample in gather_samples(report)}
    shown = list(dict.fromkeys(worst.values()))[:MAX_STRIPS]
    return [_strip(timing, samples[timing], slow[timing]) for timing in shown]


def _strip(timing: Timing, slowdowns: dict[Place, float], slow: list[Place]) -> Strip:
    low, high = min(slowdowns.values()) / 1.05, max(slowdowns.values()) * 1.05

    def position(slowdown: float) -> float:
        return round(2 + 96 * math.log(slowdown / low) / math.log(high / low), 1)

    return Strip(
        " · ".join(filter(None, (timing.name, timing.id, timing.chip))),
        [Dot(position(tick), f"{tick:g}") for tick in _TICKS if low <= tick <= high],
        [Dot(position(value)) for place, value in slowdowns.items() if place not in slow],
        [Dot(position(slowdowns[place]), f"{place}: {slowdowns[place]:.2f}") for place in slow],
    )
