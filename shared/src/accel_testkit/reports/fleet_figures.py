"""The numbers behind the page's grid of cards against suites, and its plots of slow parts."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from accel_testkit.reports.figures import Cell
from accel_testkit.results import NodeSummary, Report, SpeedPlot, Subject

# With more rows than this, the nodes that are fit are folded away.
MAX_OPEN_ROWS = 32
_TICKS = (0.25, 0.5, 0.8, 1, 1.25, 1.5, 2, 4, 10)


@dataclass
class Row:
    card: Subject
    cells: dict[str, Cell]
    rules: list[str]
    """Those that object to the card, or to one of its links."""


@dataclass
class Node:
    summary: NodeSummary
    rows: list[Row]
    whole: dict[str, Cell | None]
    """The suites that take the node as a whole."""
    rules: list[str]


@dataclass
class Grid:
    suites: list[str]
    shown: list[Node]
    folded: list[Node] = field(default_factory=list)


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
    suites = list(dict.fromkeys(suite for node in report.nodes for suite in node.suites))
    # A host form has one result for the node, like a suite that takes all cards at once.
    by_card = {
        run.suite
        for run in report.each_run()
        if run.per_card and (run.device != "cpu" or any(run.cards))
    }
    cells: dict[Subject, dict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
    for index, case in enumerate(report.cases):
        card = case.card if case.suite in by_card else None
        cells[Subject(case.node, card)][case.suite].add(case, index)
    rules = _rules_by_part(report)
    nodes = []
    for summary in report.nodes:
        whole = Subject(summary.name)
        cards = [Subject(summary.name, card) for card in summary.cards] or [whole]
        rows = [Row(card, cells[card], list(rules[card]) * (card != whole)) for card in cards]
        taken_whole = {suite: cells[whole].get(suite) for suite in suites if suite not in by_card}
        nodes.append(Node(summary, rows, taken_whole, list(rules[whole])))
    if sum(len(node.rows) for node in nodes) <= MAX_OPEN_ROWS:
        return Grid(suites, nodes)
    fit = [node for node in nodes if node.summary.answer == "fit"]
    return Grid(suites, [node for node in nodes if node.summary.answer != "fit"], fit)


def _rules_by_part(report: Report) -> dict[Subject, dict[str, None]]:
    rules: dict[Subject, dict[str, None]] = defaultdict(dict)
    for objection in (each for each in report.grounds if each.rule != "simulated"):
        for part in objection.subjects:
            for card in part.link or ():
                name = f"{objection.rule} ({Subject(link=part.link)})"
                rules[Subject(part.node, card)][name] = None
            rules[part][objection.rule] = None
    return rules


def strip_plot(plot: SpeedPlot) -> Strip:
    slowdowns = [max(each, 1e-3) for each in plot.slowdowns]
    slow = {each.subject: max(each.slowdown, 1e-3) for each in plot.outliers}
    low, high = min(1, *slowdowns, *slow.values()) / 1.05, max(1, *slow.values(), *slowdowns) * 1.05

    def position(slowdown: float) -> float:
        return round(2 + 96 * math.log(slowdown / low) / math.log(high / low), 1)

    return Strip(
        plot.title,
        [Dot(position(tick), f"{tick:g}") for tick in _TICKS if low <= tick <= high],
        [Dot(position(each)) for each in slowdowns],
        [Dot(position(each), f"{part}: {each:.2f}") for part, each in slow.items()],
    )
