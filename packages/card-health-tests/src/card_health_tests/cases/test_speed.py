"""Each figure is the best of several timings, and all that is timed is checked."""

import math

import pytest
import torch

from card_health_tests.burn import RESULTS_IN_A_ROUND, Burn
from card_health_tests.card import differs
from card_health_tests.peaks import FLOOR, PEAKS
from card_health_tests.workloads import whole_product


@pytest.fixture
def report(card, record):
    def report(timed, unit, amount, timings, has_peak=False):
        speed = amount / min(timings)
        record(timed=timed, **{unit: speed})
        if peak := has_peak and getattr(PEAKS.get(card.chip), unit, None):
            record(**{"share of peak": speed / peak})
            if speed < FLOOR * peak:
                pytest.fail(f"it reaches {speed / peak:.0%} of its chip's peak", pytrace=False)

    return report


def random_words(size):
    """With room to add a little, and exact in every unit that may hold them."""
    return torch.randint(2**23, (size // 4,), dtype=torch.int32)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_products(card, plan, report, dtype):
    burn = Burn(card, whole_product(card, getattr(torch, dtype), plan.timed_product))
    timings = []
    for _ in range(plan.timings):
        timings.append(card.seconds_of(burn.compute))
        burn.check()
    operations = 2 * math.prod(plan.timed_product) * RESULTS_IN_A_ROUND
    report(dtype, "operations_per_second", operations, timings, has_peak=True)


def test_memory_bandwidth(card, plan, report):
    row, passes = random_words(2**18).float().to(card.device), 8
    rows = plan.timed_memory_bytes // row.nbytes
    table = row.repeat(rows, 1)
    other = torch.empty_like(table)

    def add():
        for _ in range(passes // 2):
            torch.add(table, 1, out=other)
            torch.add(other, 1, out=table)

    timings = [card.seconds_of(add) for _ in range(plan.timings)]
    assert not differs(table, row + passes * plan.timings), "the sums are wrong"
    report("memory", "bytes_per_second", 2 * table.nbytes * passes, timings, has_peak=True)


@pytest.mark.parametrize("direction", ["to-card", "to-host"])
def test_host_copies(card, plan, report, direction):
    words = random_words(plan.timed_copy_bytes)
    ends = [words.pin_memory(), words.to(card.device)]
    source, target = ends if direction == "to-card" else reversed(ends)
    expected = words.to(target.device)
    timings = []
    for _ in range(plan.timings):
        target.fill_(-1)
        timings.append(card.seconds_of(lambda: target.copy_(source, non_blocking=True)))
        assert not differs(target, expected), "the copy differs from its source"
    assert torch.equal(target.cpu(), words), "the copy differs from its source"
    report(direction.replace("-", " "), "bytes_per_second", words.nbytes, timings)
