"""The report's tables, from what the cases recorded."""

from __future__ import annotations

import re

from accel_testkit import CaseResult, Report, Table
from accel_testkit.heat_maps import heat_map

_PAIR_TIME = re.compile(r"(\d+) to (\d+)[ a-z]*_us")
_SIZE_TIME = re.compile(r"(\d+) bytes(?:_us| µs)")


def tables(report: Report) -> list[Table]:
    found = [_bad_links(report)]
    if not report.environment.get("simulated"):  # simulated times mean nothing
        found.append(_speeds(report))
        found += [_bandwidth_by_pair(case) for case in report.cases if "pair bytes" in case.facts]
    return [table for table in found if table.rows]


def gigabytes_per_second(size: float, microseconds: float) -> float:
    return size / microseconds / 1000


def _bad_links(report: Report) -> Table:
    rows = [[case.id, case.facts["broken"]] for case in report.cases if case.facts.get("broken")]
    return Table("Bad links", ["case", "what corrupts data"], rows)


def _speeds(report: Report) -> Table:
    rows = []
    for case in report.cases:
        for name, time in case.facts.items():
            if match := _SIZE_TIME.fullmatch(name):
                algorithm = gigabytes_per_second(int(match[1]), time)
                figures = (time, algorithm, algorithm * case.facts["bus factor"])
                rows.append([case.facts["collective"], match[1], *(f"{n:.2f}" for n in figures)])
    columns = ["collective", "bytes", "time µs", "algorithm GB/s", "bus GB/s"]
    return Table("Latency and bandwidth", columns, rows)


def _bandwidth_by_pair(case: CaseResult) -> Table:
    times = {
        (int(match[1]), int(match[2])): time
        for name, time in case.facts.items()
        if (match := _PAIR_TIME.fullmatch(name))
    }
    cards = sorted({card for pair in times for card in pair})
    figures: dict[tuple[int, int], float | None] = {
        (cards.index(source), cards.index(target)): gigabytes_per_second(
            case.facts["pair bytes"], time
        )
        for (source, target), time in times.items()
    }
    return heat_map(case.facts["title"], list(map(str, cards)), figures, higher_is_better=True)
