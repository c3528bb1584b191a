"""The suite's tables: coverage, speeds, and clocks and heat over time as heat maps."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Any

from accel_testkit import CaseResult, Report, Table

MOST_COLUMNS = 12
SHADES_OF_HEAT = (75, 82, 90, 100)
SHADES_OF_LOST_CLOCK = (0.05, 0.1, 0.2, 0.35)
# By fact: the column's unit and its size.
UNITS = {"operations_per_second": ("TOPS", 1e12), "bytes_per_second": ("GB/s", 1e9)}


def tables(report: Report) -> list[Table]:
    loads = [case for case in report.cases if case.facts.get("samples")]
    found = [
        _coverage(report),
        _speeds(report),
        _over_time("Clock under load, lowest MHz", loads, "megahertz", min, _shade_of_clock),
        _over_time("Heat under load, highest °C", loads, "celsius", max, _shade_of_heat),
    ]
    return [table for table in found if table.rows]


def _coverage(report: Report) -> Table:
    swept = {case.card: case.facts for case in report.cases if "swept bytes" in case.facts}
    rows = [
        [str(card), f"{facts['swept bytes'] / 2**30:.3g}", f"{facts['coverage']:.1%}"]
        for card, facts in sorted(swept.items())
    ]
    return Table("Memory swept", ["card", "GiB", "of the card"], rows)


def _speeds(report: Report) -> Table:
    by_card: dict[int, dict[str, str]] = {}
    for case in report.cases:
        for fact, (unit, size) in UNITS.items():
            if fact in case.facts:
                share = case.facts.get("share of peak")
                text = f"{case.facts[fact] / size:.4g}" + (f" ({share:.0%})" if share else "")
                by_card.setdefault(case.card, {})[f"{case.facts['timed']} {unit}"] = text
    columns = list(dict.fromkeys(name for cells in by_card.values() for name in cells))
    rows = [
        [str(card), *(cells.get(name, "") for name in columns)]
        for card, cells in sorted(by_card.items())
    ]
    source = ", by the simulator's cost model" if report.environment.get("simulated") else ""
    return Table(f"Speed, and share of the peak{source}", ["card", *columns], rows)


def _over_time(
    title: str,
    loads: Sequence[CaseResult],
    name: str,
    worst: Callable[[list[int]], int],
    shade: Callable[[int, dict[str, Any]], int],
) -> Table:
    series = [case.facts["samples"] for case in loads]
    count = min(MOST_COLUMNS, max(map(len, series), default=1))
    step = (max((samples[-1]["at"] for samples in series), default=0) + 1) / count
    table = Table(title, ["card", *(f"to {step * (n + 1):.0f} s" for n in range(count))], [])
    for case in sorted(loads, key=lambda each: each.card):
        periods: list[list[int]] = [[] for _ in range(count)]
        for sample in case.facts["samples"]:
            if sample[name] is not None:
                periods[int(sample["at"] / step)].append(sample[name])
        table.rows.append([str(case.card), *(str(worst(each)) if each else "" for each in periods)])
        table.shades.append(
            [0, *(shade(worst(each), case.facts) if each else 0 for each in periods)]
        )
    return table


def _shade_of_clock(megahertz: int, facts: dict[str, Any]) -> int:
    return bisect(SHADES_OF_LOST_CLOCK, 1 - megahertz / (facts["rated MHz"] or megahertz or 1))


def _shade_of_heat(celsius: int, _: dict[str, Any]) -> int:
    return bisect(SHADES_OF_HEAT, celsius)
