"""A figure for each ordered pair of ranks, as a table in which a bad link stands out."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Mapping, Sequence
from statistics import median

from accel_testkit.results import Table

# How many times worse than the median a figure must be for each shade. Not a scale from best to
# worst, on which a healthy node's noise would look like a fault.
_SHADE_RATIOS = (1.1, 1.25, 1.5, 2.0)
FAILED_SHADE = len(_SHADE_RATIOS) + 1


def heat_map(
    title: str,
    labels: Sequence[str],
    figures: Mapping[tuple[int, int], float | None],
    higher_is_better: bool = False,
) -> Table:
    """`figures` is keyed by source and destination, which index `labels`. None is a failed pair."""
    measured = [figure for figure in figures.values() if figure]
    typical = median(measured) if measured else 0.0

    def cell(pair: tuple[int, int]) -> tuple[str, int]:
        if pair not in figures:
            return "", 0
        figure = figures[pair]
        if not figure:
            return "failed", FAILED_SHADE
        ratio = typical / figure if higher_is_better else figure / typical
        return f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}", bisect(_SHADE_RATIOS, ratio)

    table = Table(title, ["from \\ to", *labels], [])
    for source, label in enumerate(labels):
        cells = [cell((source, destination)) for destination in range(len(labels))]
        table.rows.append([label, *(text for text, _ in cells)])
        table.shades.append([0, *(shade for _, shade in cells)])
    return table
