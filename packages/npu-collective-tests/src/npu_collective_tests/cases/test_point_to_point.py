"""Sends and receives, alone and in batches."""

import pytest
import torch
import torch.distributed as dist

from npu_collective_tests.values import UNWRITTEN, Values


def landing(group, count, dtype):
    return torch.full((count,), UNWRITTEN, dtype=dtype).to(group.device)


def connect_stages(group):
    """Returns the stages before and after this one. A pair that HCCL refuses cuts the pipeline.

    Each pair makes a communicator at its first send. Even pairs go first and then odd ones, since
    one after another they would take minutes on a fleet.
    """
    ring = group.topology.ring()
    stage = ring.index(group.rank)
    previous, following = (
        ring[other] if 0 <= other < group.size and can_pair(group, ring[other]) else None
        for other in (stage - 1, stage + 1)
    )
    greetings = [(dist.send, following), (dist.recv, previous)]
    for call, peer in reversed(greetings) if stage % 2 else greetings:
        if peer is not None:
            call(landing(group, 1, torch.float32), peer)
    return previous, following


def can_pair(group, peer):
    return group.topology.allows([group.rank, peer]) and group.topology.are_linked(group.rank, peer)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_a_pipeline_passes_micro_batches_in_order(group, dtype):
    group.need("send", dtype, ranks=2)
    values = Values(group.seed, 1, dtype)
    previous, following = connect_stages(group)
    for batch, count in enumerate([1, 1031, 300_007]):
        expected = values.of(0, batch, count)
        if previous is None:
            activations = expected.to(group.device)
        else:
            dist.recv(activations := landing(group, count, dtype), previous)
        if following is not None:
            dist.send(activations, following)
        group.expect(activations, expected, f"micro-batch {batch}")


def test_a_batch_exchanges_with_both_neighbours(group):
    """All ranks send first, which only a batch allows. Messages to one peer keep their order."""
    group.need("send", ranks=2)
    values, count = Values(group.seed, group.size, torch.float32, "max"), 1031
    ring = group.topology.ring()
    stage = ring.index(group.rank)
    previous, following = ring[stage - 1], ring[(stage + 1) % group.size]
    routes = [(following, previous), (following, previous), (previous, following)]
    # Before CANN 9.1, the reference forbids two sends to one peer in a batch.
    batches = [[0], [1], [2]] if group.has_cann_before("9.1") else [[0, 1, 2]]
    for turns in batches:
        sends = [(values.of(group.rank, n, count).to(group.device), routes[n][0]) for n in turns]
        receives = [(landing(group, count, torch.float32), routes[n][1]) for n in turns]
        group.exchange(sends, receives)
        for turn, (arrived, source) in zip(turns, receives, strict=True):
            if group.topology.are_linked(group.rank, source):
                group.expect(arrived, values.of(source, turn, count), f"message {turn}")
