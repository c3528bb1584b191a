"""Times eager against compiled code, with the device's events or the CPU's clock."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

Call = Callable[[], object]
WARM_UP_CALLS = 10
ROUNDS = 15
ROUND_SECONDS = 0.01
MAX_CALLS_PER_ROUND = 1000


@dataclass(frozen=True)
class Timing:
    seconds: float
    """The median, for one call."""
    spread: float
    """The interquartile range, as a part of the median."""

    @classmethod
    def of(cls, samples: Sequence[float]) -> Timing:
        lower, median, upper = statistics.quantiles(samples, n=4)
        return cls(median, (upper - lower) / median)


def seconds_per_call(call: Call, count: int, device: torch.device) -> float:
    if device.type == "cpu":
        began = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - began) / count
    api = getattr(torch, device.type)
    start, end = api.Event(enable_timing=True), api.Event(enable_timing=True)
    api.synchronize()
    start.record()
    for _ in range(count):
        call()
    end.record()
    api.synchronize()
    return float(start.elapsed_time(end)) / 1000 / count


def time_each(calls: Sequence[Call], device: torch.device) -> list[Timing]:
    """They take turns, so that a change of clock or load meets all alike."""
    counts = []
    for call in calls:
        call()  # compiles and autotunes
        estimate = max(seconds_per_call(call, WARM_UP_CALLS, device), 1e-9)
        counts.append(min(MAX_CALLS_PER_ROUND, max(1, round(ROUND_SECONDS / estimate))))
    rounds = [
        [seconds_per_call(call, count, device) for call, count in zip(calls, counts, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [Timing.of(samples) for samples in zip(*rounds, strict=True)]
