"""Collectives beside computation, and many at once."""

import pytest
import torch

NAMES = ["all_reduce", "all_gather_into_tensor", "reduce_scatter_tensor"]


@pytest.mark.parametrize("async_op", [False, True], ids=["blocking", "async"])
@pytest.mark.parametrize("stream", ["default", "side"])
@pytest.mark.parametrize("name", NAMES)
def test_a_collective_stands_between_its_producer_and_its_consumer(group, name, stream, async_op):
    prepared = group.prepare(name, 1031)
    staged = prepared.given.clone()
    prepared.given.zero_()
    group.api.synchronize()
    with group.api.stream(group.side if stream == "side" else group.api.current_stream()):
        group.delay()
        prepared.given.add_(staged)
        work = prepared.launch(async_op)
        beside = staged * 2
        if work:
            work.wait()
        group.expect(prepared.output + 1, prepared.expected + 1, "what followed the collective")
        group.expect(beside, staged.cpu() * 2, "what ran beside the collective")


@pytest.mark.parametrize("count", [40, pytest.param(1200, marks=pytest.mark.level("standard"))])
def test_many_in_flight(group, count):
    calls = [group.prepare(NAMES[turn % 3], 1 + turn % 50, turn=turn) for turn in range(count)]
    works = [prepared.launch(async_op=True) for prepared in calls]
    for work, prepared in reversed(list(zip(works, calls, strict=True))):
        work.wait()
        group.verify(prepared)


def test_an_input_is_not_reused_under_its_collective(group):
    prepared = group.prepare("all_gather_into_tensor", 1031)
    group.delay()
    work = prepared.launch(async_op=True)
    shape, prepared.given = prepared.given.shape, None
    overwriters = [torch.full(shape, -1.0, device=group.device) for _ in range(8)]
    group.expect(overwriters[-1], torch.full(shape, -1.0), "a new tensor")
    work.wait()
    group.verify(prepared)


def test_a_rank_that_never_looks_still_does_its_part(group):
    prepared = group.prepare("all_reduce", 1031)
    prepared.launch()
    if group.rank == 0:
        group.verify(prepared)
    group.barrier()
