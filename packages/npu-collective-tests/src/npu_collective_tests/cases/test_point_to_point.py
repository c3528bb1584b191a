"""Sends and receives, alone and in batches."""

import pytest
import torch
import torch.distributed as dist

from npu_collective_tests.values import UNWRITTEN, Values


def neighbours(group):
    return (group.rank - 1) % group.size, (group.rank + 1) % group.size


def landing(group, count, dtype):
    return torch.full((count,), UNWRITTEN, dtype=dtype).to(group.device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_a_pipeline_passes_micro_batches_in_order(group, dtype):
    group.need("send", dtype, ranks=2)
    values = Values(group.seed, 1, dtype)
    previous, following = neighbours(group)
    for batch, count in enumerate([1, 1031, 300_007]):
        expected = values.of(0, batch, count)
        if group.rank == 0:
            activations = expected.to(group.device)
        else:
            dist.recv(activations := landing(group, count, dtype), previous)
        if following:
            dist.send(activations, following)
        group.expect(activations, expected, f"micro-batch {batch}")


def test_a_batch_exchanges_with_both_neighbours(group):
    """All ranks send first, which only a batch allows. Messages to one peer keep their order."""
    group.need("send", ranks=2)
    values, count = Values(group.seed, group.size, torch.float32, "max"), 1031
    previous, following = neighbours(group)
    routes = [(following, previous), (following, previous), (previous, following)]
    sends, receives = [], []
    for turn, (target, source) in enumerate(routes):
        outgoing = values.of(group.rank, turn, count).to(group.device)
        sends.append(dist.P2POp(dist.isend, outgoing, target))
        receives.append(dist.P2POp(dist.irecv, landing(group, count, torch.float32), source))
    for work in dist.batch_isend_irecv([*sends, *receives]):
        work.wait()
    for turn, (receive, (_, source)) in enumerate(zip(receives, routes, strict=True)):
        group.expect(receive.tensor, values.of(source, turn, count), f"message {turn}")
