"""The groups and pairs that the cases choose, on nodes too large to simulate in a test."""

from itertools import permutations

import pytest

from npu_collective_tests.limits import CASE_SECONDS, extra_seconds
from npu_collective_tests.support import why_unsupported
from npu_collective_tests.topology import Topology

A2 = Topology("910B", range(16))
A3 = Topology("910_93", range(16))
FIRST_910 = Topology("910A", range(8))
FLEET = Topology("910B", [*range(8)] * 3, nodes=3)


@pytest.mark.parametrize(
    ("topology", "ranks", "sizes"),
    [
        (A2, range(1, 16), [7, 8]),
        (A2, range(0, 16, 2), [8]),
        (Topology("910B", range(16), over_roce=True), range(1, 16), [15]),
        (Topology("910B", [0, 1, 2, 8, 9, 10]), [0, 2, 4], [2, 1]),
        (A3, range(1, 16), [15]),
        (FIRST_910, range(1, 8), [2, 1, 4]),
        (FIRST_910, range(0, 8, 2), [2, 2]),
        (FLEET, range(12), [8, 4]),
        (FLEET, range(0, 24, 2), [12]),
    ],
)
def test_a_group_is_cut_only_where_hccl_would_refuse_it(topology, ranks, sizes):
    groups = topology.legal_groups(ranks)
    assert [len(group) for group in groups] == sizes
    assert [rank for group in groups for rank in group] == list(ranks)
    assert all(map(topology.allows, groups))


@pytest.mark.parametrize("topology", [A2, A3, FLEET, Topology("910B", [*range(16)] * 8, nodes=8)])
def test_neighbours_in_the_ring_can_be_paired(topology):
    ring = topology.ring()
    assert sorted(ring) == list(range(len(topology.places)))
    for pair in zip(ring, [*ring[1:], ring[0]], strict=True):
        assert topology.are_linked(*pair)
        assert topology.allows(pair)


def test_each_card_of_a_two_module_node_has_eight_links():
    assert sum(A2.are_linked(*pair) for pair in permutations(range(16), 2)) == 16 * 8
    assert [A2.kind_of_link(1, other) for other in (0, 9)] == ["", "between modules"]
    assert [A3.kind_of_link(1, other) for other in (0, 2, 9)] == ["within a card", "", ""]


@pytest.mark.parametrize(
    ("chip", "feature", "dtype"),
    [("Ascend910_9382", "all_gather_uneven", "float32"), ("Ascend950PR_9579", "reduce", "int64")],
)
def test_some_collectives_stay_within_a_node(chip, feature, dtype):
    assert why_unsupported(chip, 1, feature, dtype) is None
    assert "cannot span nodes" in why_unsupported(chip, 2, feature, dtype)


@pytest.mark.parametrize("ranks", [2, 16, 128])
@pytest.mark.parametrize("connect_seconds", [120, 1800])
def test_hccl_gives_up_on_the_last_link_before_the_limit(ranks, connect_seconds):
    limit = CASE_SECONDS + extra_seconds(ranks, {"HCCL_CONNECT_TIMEOUT": str(connect_seconds)})
    assert limit > 2.1 * ranks + connect_seconds + 20
