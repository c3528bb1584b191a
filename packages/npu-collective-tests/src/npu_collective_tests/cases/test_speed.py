"""Latency and bandwidth, by size and by pair. Times are recorded, and judged against peers."""

import time
from itertools import permutations

import pytest
import torch

from npu_collective_tests.collectives import COLLECTIVES

MIB = 2**20
PAIR_BYTES = 16 * MIB
pytestmark = pytest.mark.level("standard")


def microseconds(group, launch, repeats):
    """The best of three rounds. The first also sets the links up."""
    times = []
    for _ in range(3):
        group.api.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            launch()
        group.api.synchronize()
        times.append(1e6 * (time.perf_counter() - start) / repeats)
    return min(times)


@pytest.mark.parametrize("name", [name for name, each in COLLECTIVES.items() if each.bus_factor])
def test_by_size(group, name):
    """As in nccl-tests, the size is that of the largest buffer, and the time the ranks' mean."""
    collective = COLLECTIVES[name]
    parts = 1 if collective.in_place else group.size
    facts = {"collective": name, "bus factor": collective.bus_factor(group.size)}
    for power in range(10, 31 if group.run.reaches("full") else 27, 4):
        count = max(1, 2**power // 4 // parts)
        prepared = group.prepare(name, count, reduction="max")  # repeating it changes nothing
        group.barrier()
        times = group.gather(microseconds(group, prepared.launch, 8 if 2**power < MIB else 2))
        group.verify(prepared)
        # Launches dominate a small collective, so its time is shown but not judged.
        unit = " µs" if 2**power < MIB else "_us"
        facts[f"{4 * count * parts} bytes{unit}"] = round(sum(times) / len(times), 1)
    if group.local_rank == 0:
        group.record(**facts)


def time_link(group, source, target):
    """Other ranks pass. The receiver has the time."""
    if group.rank not in (source, target):
        return None
    sent = torch.full((PAIR_BYTES // 4,), float(source + 1))
    buffer = (sent if group.rank == source else torch.zeros_like(sent)).to(group.device)
    batch = ([(buffer, target)], []) if group.rank == source else ([], [(buffer, source)])
    taken = round(microseconds(group, lambda: group.exchange(*batch), 2), 1)
    group.expect(buffer, sent, f"what rank {source} sent to rank {target}")
    return taken if group.rank == target else None


def test_by_pair_of_cards(group):
    """One pair at a time on each node."""
    group.need("send", ranks=2)
    first = group.rank - group.local_rank
    for source, target in permutations(range(group.local_size), 2):
        group.barrier()
        link = (first + source, first + target)
        if group.topology.are_linked(*link) and (taken := time_link(group, *link)):
            name = f"{source} to {target} {group.topology.kind_of_link(*link)}".strip()
            group.record(**{f"{name}_us": taken})
    group.record(**{"pair bytes": PAIR_BYTES, "title": f"GB/s between cards, node {group.node}"})


def test_by_pair_of_nodes(group):
    """Each card sends to the card of its number on the next node."""
    group.need("send")
    if group.nodes == 1:
        pytest.skip("it takes 2 nodes")
    for node in range(group.nodes):
        source = node * group.local_size + group.local_rank
        target = (source + group.local_size) % group.size
        group.barrier()
        if taken := time_link(group, source, target):
            group.record(**{f"card {group.local_rank} from the node before_us": taken})
