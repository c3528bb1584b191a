"""The numbers behind the page's matrices and plots."""

from __future__ import annotations

import bisect
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from accel_testkit.results import CaseResult, Verdict

MAX_ROWS = 1024
MAX_COLUMNS = 64
MAX_BARS = 12
_BOUNDS = {0.001: "1 ms", 0.01: "10 ms", 0.1: "0.1 s", 1: "1 s", 10: "10 s", 100: "100 s"}
Label = Callable[[CaseResult], str]


@dataclass
class Cell:
    counts: Counter[Verdict] = field(default_factory=Counter)
    first_failure: int | None = None
    """The index of a case, for the link."""

    def add(self, case: CaseResult, index: int) -> None:
        self.counts[case.verdict] += 1
        if case.verdict.failed and self.first_failure is None:
            self.first_failure = index

    @property
    def failed(self) -> int:
        return sum(count for verdict, count in self.counts.items() if verdict.failed)


@dataclass
class Matrix:
    title: str
    rows: list[str]
    columns: list[str]
    cells: dict[tuple[str, str], Cell]
    left_out: bool


@dataclass
class Bar:
    label: str
    value: float
    text: str


def matrix(
    title: str,
    cases: Sequence[CaseResult],
    row_of: Label,
    column_of: Label,
    suite: str | None = None,
) -> Matrix:
    cells: dict[tuple[str, str], Cell] = defaultdict(Cell)
    for index, case in enumerate(cases):
        if suite is None or case.suite == suite:
            cells[row_of(case), column_of(case)].add(case, index)
    rows: Counter[str] = Counter()
    columns: Counter[str] = Counter()
    for (row, column), cell in cells.items():
        rows[row] += cell.failed
        columns[column] += cell.failed
    left_out = len(rows) > MAX_ROWS or len(columns) > MAX_COLUMNS
    # Rows with the most failures first. Columns keep their order while they all fit.
    worst_rows = [row for row, _ in rows.most_common(MAX_ROWS)]
    kept = dict(columns.most_common(MAX_COLUMNS))
    return Matrix(title, worst_rows, [c for c in columns if c in kept], dict(cells), left_out)


def slowest(cases: Sequence[CaseResult], label_of: Label) -> list[Bar]:
    longest = heapq.nlargest(MAX_BARS, cases, key=lambda case: case.seconds)
    return [Bar(label_of(case), case.seconds, duration(case.seconds)) for case in longest]


def time_by(cases: Sequence[CaseResult], label_of: Label) -> list[Bar]:
    totals: dict[str, float] = defaultdict(float)
    for case in cases:
        totals[label_of(case)] += case.seconds
    longest = heapq.nlargest(MAX_BARS, totals.items(), key=lambda item: item[1])
    return [Bar(label, seconds, duration(seconds)) for label, seconds in longest]


def histogram(cases: Sequence[CaseResult]) -> list[Bar]:
    bounds, names = list(_BOUNDS), list(_BOUNDS.values())
    labels = [*(f"under {name}" for name in names), f"{names[-1]} or more"]
    counts = Counter(bisect.bisect_right(bounds, case.seconds) for case in cases)
    used = range(min(counts, default=0), max(counts, default=-1) + 1)
    return [Bar(labels[index], counts[index], str(counts[index])) for index in used]


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"
