"""Subgroups, as tensor and data parallelism make them."""

import pytest


def halves(size):
    return [list(range(size // 2)), list(range(size // 2, size))]


def alternate(size):
    return [list(range(0, size, 2)), list(range(1, size, 2))]


def all_but_the_first(size):
    return [list(range(1, size))]


def own_subgroup(group, layout):
    wanted = [ranks for ranks in layout(group.size) if ranks]
    subgroups = [part for ranks in wanted for part in group.topology.legal_groups(ranks)]
    for ranks in subgroups:
        group.subgroup(ranks)
    return next((ranks for ranks in subgroups if group.rank in ranks), None)


@pytest.mark.parametrize("name", ["all_reduce", "broadcast", "all_gather_into_tensor"])
@pytest.mark.parametrize("layout", [halves, alternate])
def test_subgroups_work_side_by_side(group, layout, name):
    group.need(name)
    ranks = own_subgroup(group, layout)
    group.check(group.prepare(name, 1031, turn=ranks[0], ranks=ranks))


def test_a_rank_outside_a_subgroup_takes_no_part(group):
    # Across nodes, HCCL wants as many ranks on one as on another.
    layout = all_but_the_first if group.nodes == 1 else lambda size: halves(size)[:1]
    if ranks := own_subgroup(group, layout):
        prepared = group.prepare("all_reduce", 1031, ranks=ranks)
        prepared.launch()
        group.verify(prepared)


def test_overlapping_groups_take_turns(group):
    memberships = [own_subgroup(group, halves), own_subgroup(group, alternate), None]
    calls = [
        group.prepare("all_reduce", 517, turn=turn, ranks=memberships[turn % 3])
        for turn in range(9)
    ]
    for prepared in calls:
        prepared.launch()
    for prepared in calls:
        group.verify(prepared)
