"""The suite's own checks, on the CPU, against results that are wrong on purpose."""

import itertools
import types

import pytest
import torch

from accel_testkit import Run, UsageError
from card_health_tests.burn import Burn
from card_health_tests.checksums import wrong_elements
from card_health_tests.plan import ON_HARDWARE, Length, Shape, plan_for
from card_health_tests.suite import prepare
from card_health_tests.sweep import ROW_BYTES, Sweep
from card_health_tests.workloads import Workload, whole_product

FREE = 10 * ROW_BYTES
CARD = types.SimpleNamespace(
    device=torch.device("cpu"),
    need_products_of=lambda dtype: None,
    api=types.SimpleNamespace(empty_cache=lambda: None, mem_get_info=lambda _: (FREE, 2 * FREE)),
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("error", [1, 2**-20, float("nan"), float("inf")])
def test_a_checksum_locates_any_error(error):
    left, right = (torch.randint(-127, 128, shape) for shape in ((300, 40), (40, 9)))
    result = (left @ right).double()
    assert wrong_elements(left, right, result) == []
    result[270, 5] += error
    (found,) = wrong_elements(left, right, result)
    assert found.startswith("[270, 5] is")


def test_errors_that_cancel_in_a_plain_sum_are_seen():
    left, right = torch.ones(2, 4), torch.ones(4, 2)
    assert len(wrong_elements(left, right, torch.tensor([[5, 3], [3, 5]]))) == 4


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.int8])
def test_products_are_exact_at_the_inner_size_of_hardware(dtype):
    workload = whole_product(CARD, dtype, Shape(32, ON_HARDWARE.product.inner, 32))
    result = torch.empty(workload.shape, dtype=workload.dtype)
    workload.run(result)
    assert workload.errors_in(result) == []
    assert len(result.unique()) > 50


def burn_of(spoil):
    calls, right = itertools.count(), torch.rand(4, 4)
    return Burn(CARD, Workload(lambda out: spoil(next(calls), out, right), (4, 4), torch.float32))


def test_a_result_that_is_never_written_is_seen():
    burn = burn_of(lambda call, out, right: call == 100 or out.copy_(right))
    with pytest.raises(AssertionError, match="repeat 96 differs"):
        burn.run(Length(0, 10))


def test_a_stack_that_never_repeats_itself_is_no_fault_but_one_odd_result_is():
    with pytest.raises(pytest.skip.Exception, match="does not repeat itself"):
        burn_of(lambda call, out, right: out.copy_(right + call))
    with pytest.raises(AssertionError, match="only 4 of the first 5"):
        burn_of(lambda call, out, right: out.copy_(right + (call == 0)))


def test_the_sweep_gives_the_offset_and_both_values():
    sweep = Sweep(CARD, 4 * ROW_BYTES, None)
    assert sweep.bytes == 0.9 * FREE
    pattern = next(sweep.patterns(seeded=False))
    sweep.write(pattern)
    assert sweep.bad_words(pattern) == []
    sweep._chunks[1][2, 3] = 7
    assert sweep.bad_words(pattern) == [
        f"offset {6 * ROW_BYTES + 24:#x} holds {7:#018x} for {6 << 32 | 6:#018x}"
    ]


@pytest.mark.parametrize("seeded", [False, True])
def test_the_patterns_tell_all_addresses_apart_and_flip_every_bit(seeded):
    sweep, images = Sweep(CARD, 4 * ROW_BYTES, None), []
    for pattern in sweep.patterns(seeded):
        sweep.write(pattern)
        images.append(torch.cat(sweep._chunks).flatten())
    assert len(set(zip(images[0].tolist(), images[2].tolist(), strict=True))) == len(images[0])
    assert torch.equal(images[0], ~images[1])


def test_the_duration_is_shared_among_the_burns():
    plan = plan_for(Run("npu", "quick", 0, "", 1, {"duration": 540}))
    assert 7 * plan.product_burn.seconds + 6 * plan.vector_burn.seconds == pytest.approx(540)
    with pytest.raises(UsageError, match="--duration"):
        prepare(Run("npu", "quick", 0, "", 1, {"duration": -1}))
