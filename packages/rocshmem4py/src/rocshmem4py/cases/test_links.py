"""Every ordered pair of PEs: a failure names its links, and the timings show a slow one."""

import pytest

from accel_testkit import current_run
from accel_testkit.text import some_of
from rocshmem4py.harness.links import (
    WINDOW,
    check_links,
    measure_bandwidth,
    pci_address,
    time_links,
)
from rocshmem4py.harness.setups import names_of
from rocshmem4py.harness.topology import xgmi_kinds

every_link = pytest.mark.configurations(*names_of(lambda setup: setup.has_every_link))

# A host transport qualifies nothing, and its large transfers are slow.
LARGE = pytest.mark.level("standard" if current_run().device == "rocm" else "full")


def sizes(*all_sizes):
    return [pytest.param(size, marks=[LARGE] if size > 2 << 20 else []) for size in all_sizes]


def steps(run, setup):
    """For each distance between ranks, its pairs in the order of their senders."""
    size = setup.pes_per_node * (run.nodes if setup.spans_nodes else 1)
    for shift in range(1, size):
        yield shift, [(sender, (sender + shift) % size) for sender in range(size)]


@every_link
@pytest.mark.parametrize("nbytes", sizes(1, 4099, (1 << 20) + 3, 256 << 20))
@pytest.mark.parametrize("direction", ["put", "get"])
def test_data_is_intact(ranks, run, setup, record, direction, nbytes):
    bad = {}
    for shift, pairs in steps(run, setup):
        problems = ranks.run(check_links, direction=direction, nbytes=nbytes, shift=shift)
        bad |= {pair: problems[pair[1]] for pair in pairs if problems[pair[1]]}
    if bad:
        record(bad_links=[list(link) for link in sorted(bad)])
        links = [f"from PE {sender} to PE {receiver}" for sender, receiver in sorted(bad)]
        raise AssertionError(f"bad link {some_of(links, 16)}: {bad[min(bad)]}")


@every_link
@pytest.mark.parametrize("nbytes", sizes(1, 8, 512, 32 << 10, 1 << 20, 16 << 20, 256 << 20))
def test_speed(ranks, run, setup, record, nbytes):
    """As in OSU's benchmarks: latency is one completed put, and the rates come from a window."""
    links = []
    for shift, pairs in steps(run, setup):
        latencies = ranks.run(time_links, nbytes=nbytes, window=1, shift=shift)
        intervals = ranks.run(time_links, nbytes=nbytes, window=WINDOW, shift=shift)
        for (sender, receiver), latency, interval in zip(pairs, latencies, intervals, strict=True):
            links.append({"from": sender, "to": receiver, "latency": latency, "interval": interval})
    record(bytes=nbytes, links=links)
    # Launches dominate these, so they are only shown.
    for link in links:
        node, sender = divmod(link["from"], setup.pes_per_node)
        receiver = (link["to"] - node * setup.pes_per_node) % (setup.pes_per_node * run.nodes)
        if node == run.node:
            pair = f"PE {sender} to {receiver}"
            record(**{f"{pair}, {name} µs": link[name] for name in ("latency", "interval")})


@pytest.mark.configurations(*names_of(lambda setup: setup.has_every_link and setup.runs_kernels))
@pytest.mark.parametrize("nbytes", sizes(2 << 20, 64 << 20))
def test_bandwidth(ranks, run, setup, record, nbytes):
    rates = {}
    for shift, pairs in steps(run, setup):
        measured = ranks.run(measure_bandwidth, nbytes=nbytes, shift=shift)
        rates |= dict(zip(pairs, measured, strict=True))
    record(bytes=nbytes, bandwidths=[[*pair, rate] for pair, rate in rates.items()])
    # The verdict knows only the links within a node.
    if setup.spans_nodes:
        return
    addresses, kinds = ranks.run(pci_address), {} if setup.through_nics else xgmi_kinds()
    for (sender, receiver), rate in rates.items():
        # A link of no known kind is held only against itself, on other nodes and in a baseline.
        own_kind = f"route {min(sender, receiver)}-{max(sender, receiver)}"
        kind = kinds.get((addresses[sender], addresses[receiver]), own_kind)
        record(**{f"{sender} to {receiver} {kind} bandwidth_per_second": rate})
