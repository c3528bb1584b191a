"""Finding slow cards, by the timings that cases record on hardware."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from accel_testkit.results import Outlier, Place, Report, Verdict

TIME_SUFFIXES = ("_seconds", "_ms", "_us", " µs")
MIN_CARDS = 3
MIN_SLOWDOWN = 1.25
MIN_DEVIATIONS = 5.0
# Makes the median absolute deviation of normal noise equal to its standard deviation.
MAD_SCALE = 1.4826
OVERALL = "all timings"


class Timing(NamedTuple):
    chip: str
    suite: str
    id: str
    name: str


@dataclass
class Sample:
    """One timing on every card of a chip."""

    timing: Timing
    slowdowns: dict[Place, float]
    """Each card's time over the median."""

    @property
    def spread(self) -> float:
        """Of the logarithms, since the noise of a time is in proportion to it."""
        return MAD_SCALE * median(abs(math.log(each)) for each in self.slowdowns.values())


def is_duration(value: object) -> bool:
    return isinstance(value, int | float) and 1e-18 < value < 1e18


def gather_samples(report: Report) -> list[Sample]:
    chips = [run.chip if run.on_hardware else None for run in report.each_run()]
    times: dict[Timing, dict[Place, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case in report.cases:
        chip = chips[case.run]
        if chip is None or case.verdict is not Verdict.PASS:
            continue
        for name, value in case.facts.items():
            if name.endswith(TIME_SUFFIXES) and is_duration(value):
                times[Timing(chip, case.suite, case.id, name)][case.place].append(value)
    samples = _compare(times)
    # A card that is a little slow at everything stands out of the noise only overall.
    overall: dict[Timing, dict[Place, list[float]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        for place, slowdown in sample.slowdowns.items():
            overall[Timing(sample.timing.chip, "", "", OVERALL)][place].append(slowdown)
    return samples + (_compare(overall) if len(samples) > len(overall) else [])


def _compare(times: dict[Timing, dict[Place, list[float]]]) -> list[Sample]:
    samples = []
    for timing, by_card in times.items():
        if len(by_card) >= MIN_CARDS:
            values = {place: median(each) for place, each in by_card.items()}
            typical = median(values.values())
            samples.append(Sample(timing, {place: values[place] / typical for place in values}))
    return samples


def find_outliers(report: Report) -> list[Outlier]:
    """The slowest first."""
    samples = gather_samples(report)
    spreads = defaultdict(list)
    for sample in samples:
        spreads[sample.timing._replace(id="")].append(sample.spread)
    # A few cards can agree by chance, so a timing is as noisy as its namesakes in other cases.
    usual = {timing: median(each) for timing, each in spreads.items()}
    outliers = []
    for sample in samples:
        timing = sample.timing
        spread = max(sample.spread, usual[timing._replace(id="")])
        for place, slowdown in sample.slowdowns.items():
            if slowdown > MIN_SLOWDOWN and math.log(slowdown) > MIN_DEVIATIONS * spread:
                outliers.append(Outlier(*place, *timing, round(slowdown, 3)))
    return sorted(outliers, key=lambda outlier: -outlier.slowdown)
