"""Finding slow cards, links and nodes, against their peers and against a baseline.

All figures here are logarithms of times, since the noise of a time is in proportion to it.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from accel_testkit.results import Outlier, Report, SpeedPlot, Subject, Verdict
from accel_testkit.verdict.parts import link_between

TIME_SUFFIXES = ("_seconds", "_ms", "_us")
RATE_SUFFIX = "_per_second"
# Times that launches dominate end in " µs". They measure the host, so they are only shown.
SHOWN_TIME_SUFFIXES = (*TIME_SUFFIXES, " µs")
OVERALL = "all measures"

MIN_SLOWDOWN = math.log(1.10)
MIN_DEVIATIONS = 4.75
# A few cards can agree by chance, so their own noise is weighed against this usual one.
USUAL_NOISE = 0.03
USUAL_NOISE_WEIGHT = 12
# Two groups of peers lie at least this far apart.
GROUP_GAP = math.log(1.16)
# One slow figure among three or more of its name may be a hiccup of the host, up to this much.
HICCUP = math.log(1.5)
MAX_PLOTS = 6
# Makes the median absolute deviation of normal noise equal to its standard deviation.
_MAD_SCALE = 1.4826
_ABOUT = re.compile(r"(\d{1,3}) to (\d{1,3})|card (\d{1,3})")


class Measure(NamedTuple):
    """Figures that have all of this in common are alike."""

    chip: str
    suite: str
    id: str
    name: str
    conditions: tuple[object, ...] = ()


@dataclass
class Sample:
    reference: float
    """The middle of the best group."""
    excess: dict[Subject, float]
    limit: float = 0.0
    """The excess beyond which a part is slow."""


def is_figure(value: object) -> bool:
    return isinstance(value, int | float) and 1e-18 < value < 1e18


def slower_than_peers(runs: Sequence[Report]) -> tuple[list[Outlier], list[SpeedPlot]]:
    """The slowest first, and for the worst parts the measure in which they stand out most."""
    samples = _sample(_gather(runs))
    samples |= _sample(_overall(samples))
    outliers = _outliers(samples)
    slow: dict[Measure, list[Outlier]] = defaultdict(list)
    worst: dict[Subject, Measure] = {}
    for measure, outlier in outliers:
        slow[measure].append(outlier)
        worst.setdefault(outlier.subject, measure)
    plots = []
    for measure in list(dict.fromkeys(worst.values()))[:MAX_PLOTS]:
        named = {outlier.subject for outlier in slow[measure]}
        others = [each for part, each in samples[measure].excess.items() if part not in named]
        title = " · ".join(filter(None, (measure.name, measure.id, measure.chip)))
        plots.append(SpeedPlot(title, [round(math.exp(x), 3) for x in others], slow[measure]))
    return [outlier for _, outlier in outliers], plots


def slower_than_baseline(old: Sequence[Report], new: Sequence[Report]) -> list[Outlier]:
    before = _sample(_gather(old))
    samples = {}
    for measure, times in _gather(new).items():
        if then := before.get(measure):
            excess = {part: time - then.reference for part, time in times.items()}
            samples[measure] = Sample(then.reference, excess, then.limit)
    return [outlier for _, outlier in _outliers(samples)]


def _gather(runs: Sequence[Report]) -> dict[Measure, dict[Subject, float]]:
    times: dict[Measure, dict[Subject, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        # A simulated card has a clock of its own only for the health suite's work.
        if not (run.on_hardware or run.proves_health):
            continue
        for case in run.cases:
            for name, value in case.facts.items() if case.verdict is Verdict.PASS else ():
                if not name.endswith((*TIME_SUFFIXES, RATE_SUFFIX)) or not is_figure(value):
                    continue
                part, kind = _part_measured(run, case.card, name)
                cards = 1 if run.per_card else run.cards_present
                conditions = (run.simulated, run.level, cards, case.nodes)
                time = -math.log(value) if name.endswith(RATE_SUFFIX) else math.log(value)
                times[Measure(run.chip, run.suite, case.id, kind, conditions)][part].append(time)
    # A link is as slow as its slower direction.
    return {
        measure: {part: max(each) if part.link else median(each) for part, each in parts.items()}
        for measure, parts in times.items()
    }


def _part_measured(run: Report, card: int, name: str) -> tuple[Subject, str]:
    """And the name without the part's numbers."""
    if run.per_card:
        return Subject(run.node, card), name
    about = _ABOUT.match(name)
    if not about:
        return Subject(run.node), name
    numbers = [int(each) for each in about.groups() if each]
    cards = [run.visible[each] if each < len(run.visible) else each for each in numbers]
    if len(cards) == 1:
        return Subject(run.node, cards[0]), f"card{name[about.end() :]}"
    return link_between(run.node, *cards), f"link{name[about.end() :]}"


def _sample(times: dict[Measure, dict[Subject, float]]) -> dict[Measure, Sample]:
    samples = {}
    squares: dict[Measure, float] = defaultdict(float)
    freedom: Counter[Measure] = Counter()
    for measure, parts in times.items():
        group = _best_group(sorted(parts.values()))
        middle = median(group)
        samples[measure] = Sample(middle, {part: time - middle for part, time in parts.items()})
        reach = max(MIN_DEVIATIONS * _spread(group), GROUP_GAP)
        noise = [time - middle for time in group if abs(time - middle) <= reach]
        # A measure is as noisy as its namesakes in other cases.
        squares[measure._replace(id="")] += sum(each**2 for each in noise)
        freedom[measure._replace(id="")] += len(noise) - 1
    for measure, sample in samples.items():
        name = measure._replace(id="")
        variance = squares[name] + USUAL_NOISE_WEIGHT * USUAL_NOISE**2
        variance /= freedom[name] + USUAL_NOISE_WEIGHT
        variance *= 1 + 1 / len(sample.excess)  # the reference has noise too
        sample.limit = max(MIN_SLOWDOWN, MIN_DEVIATIONS * math.sqrt(variance))
    return samples


def _spread(times: Sequence[float]) -> float:
    middle = median(times)
    return _MAD_SCALE * median(abs(time - middle) for time in times)


def _best_group(times: list[float]) -> list[float]:
    """Sorted times, less the groups that are clearly slower. One lone fast part is no group."""
    least = 1 if len(times) == 2 else max(2, len(times) // 4)
    while len(times) > least:
        split = _best_split(times, least)
        gap = median(times[split:]) - median(times[:split])
        if gap < max(GROUP_GAP, MIN_DEVIATIONS * _spread(times[:split])):
            break
        times = times[:split]
    return times


def _best_split(times: Sequence[float], least: int) -> int:
    """Otsu's: where the two sides differ most."""
    sums, count = [0.0, *accumulate(times)], len(times)

    def contrast(split: int) -> float:
        gap = (sums[-1] - sums[split]) / (count - split) - sums[split] / split
        return split * (count - split) * gap**2

    return max(range(least, count), key=contrast)


def _overall(samples: dict[Measure, Sample]) -> dict[Measure, dict[Subject, float]]:
    """A part that is a little slow at everything may stand out of the noise only overall."""
    excess: dict[Measure, dict[Subject, list[float]]] = defaultdict(lambda: defaultdict(list))
    for measure, sample in samples.items():
        for part, each in sample.excess.items():
            excess[Measure(measure.chip, "", "", OVERALL, (len(part.cards),))][part].append(each)
    overall = {
        measure: {part: median(each) for part, each in parts.items() if len(each) > 1}
        for measure, parts in excess.items()
    }
    return {measure: parts for measure, parts in overall.items() if parts}


def _outliers(samples: dict[Measure, Sample]) -> list[tuple[Measure, Outlier]]:
    namesakes = Counter(measure._replace(id="") for measure in samples)
    slow = [
        (excess, measure, part)
        for measure, sample in samples.items()
        for part, excess in sample.excess.items()
        if excess > sample.limit
    ]
    findings = Counter(part for _, _, part in slow)
    found = []
    for excess, measure, part in sorted(slow, key=lambda each: -each[0]):
        is_alone = findings[part] == 1 and namesakes[measure._replace(id="")] >= 3
        if excess > HICCUP or not is_alone:
            slowdown = min(round(math.exp(excess), 3), 1e6)
            found.append(
                (measure, Outlier(part.node, *measure[:4], slowdown, part.card, part.link))
            )
    return found
