"""Every ordered pair of cards by itself, so that a failure names the link or the card."""

from itertools import permutations

import pytest
import torch

from npu_collective_tests.links import name_culprits

sizes = pytest.mark.parametrize(
    "size",
    [
        4099,
        pytest.param(2**23 + 3, marks=pytest.mark.level("standard")),
        pytest.param(2**28 + 3, marks=pytest.mark.level("full")),
    ],
)


def payload(group, source, target, size):
    """Random bytes, so that every wire carries both values."""
    generator = torch.Generator().manual_seed(group.seed + source * group.size + target)
    block = torch.randint(256, (min(size, 65_521),), dtype=torch.uint8, generator=generator)
    return block.repeat(size // len(block) + 1)[:size]


def judge(group, outcomes):
    """`outcomes` says, for each link that this rank tried, whether its data arrived whole."""
    rows = group.gather([[*link, ok] for link, ok in outcomes.items()])
    everyones = {(source, target): ok for each in rows for source, target, ok in each}
    bad = [link for link, ok in everyones.items() if not ok]
    broken = name_culprits(bad, everyones.keys(), group.card_names) if bad else ""
    if group.local_rank == 0:
        group.record(links=len(everyones), broken=broken, bad_links=sorted(map(list, bad)))
    assert not (bad and group.rank == 0), f"data is corrupted by {broken}"


@sizes
def test_every_pair_by_copy(group, size):
    """One process on each node copies between its cards."""
    group.need("all_gather", ranks=2)
    if group.local_size == 1:
        pytest.skip("a copy takes 2 cards on one node")
    outcomes = {}
    pairs = permutations(range(group.local_size), 2) if group.local_rank == 0 else []
    for source, target in pairs:
        link = (group.rank + source, group.rank + target)
        if not group.topology.are_linked(*link):
            continue
        sent = payload(group, *link, size)
        on_source = sent.to(torch.device(group.device.type, source))
        on_target = on_source.to(torch.device(group.device.type, target))
        outcomes[link] = torch.equal(on_target.cpu(), sent)
    judge(group, outcomes)


@sizes
def test_every_pair_by_send(group, size):
    """In batches, which use the world's communicator: a plain send makes one for each pair."""
    group.need("send", ranks=2)
    outcomes = {}
    for distance in range(1, group.size):
        target, source = (group.rank + distance) % group.size, (group.rank - distance) % group.size
        outgoing = payload(group, group.rank, target, size).to(group.device)
        incoming = torch.zeros_like(outgoing)
        group.exchange([(outgoing, target)], [(incoming, source)])
        if group.topology.are_linked(source, group.rank):
            expected = payload(group, source, group.rank, size)
            outcomes[source, group.rank] = torch.equal(incoming.cpu(), expected)
    judge(group, outcomes)
