import time

import pytest

import rocshmem4py as shmem
from rocshmem4py.harness.teams import SHAPES, split, team_of

WORLD, INVALID = shmem.ROCSHMEM_TEAM_WORLD, shmem.ROCSHMEM_TEAM_INVALID


@pytest.mark.parametrize("shape", SHAPES)
def test_ranks_and_translation(pe, shape):
    with team_of(pe, shape) as (team, members):
        found = (shmem.rocshmem_team_my_pe(team), shmem.rocshmem_team_n_pes(team))
        if pe.rank not in members:
            assert (team, *found) == (INVALID, -1, -1), f"an outsider got {team} and {found}"
            return
        assert found == (members.index(pe.rank), len(members)), f"rank and size are {found}"
        for rank in range(pe.size):
            index = members.index(rank) if rank in members else -1
            assert shmem.rocshmem_team_translate_pe(WORLD, rank, team) == index
        for index, rank in enumerate(members):
            assert shmem.rocshmem_team_translate_pe(team, index, WORLD) == rank


def test_split_of_a_split(pe):
    with team_of(pe, "even") as (parent, members):
        if parent == INVALID:
            return
        chosen = range(len(members))[::2]
        with split(parent, chosen) as team:
            wanted = list(members[::2])
            assert (team != INVALID) == (pe.rank in wanted)
            for index, rank in enumerate(wanted if team != INVALID else ()):
                assert shmem.rocshmem_team_translate_pe(team, index, WORLD) == rank


@pytest.mark.parametrize("name", ["barrier", "team_sync"])
@pytest.mark.parametrize("shape", ["even", "tail"])
def test_barrier_holds_members_only(pe, shape, name):
    """The outsiders make no call meanwhile, so a barrier that needs them hangs."""
    with team_of(pe, shape) as (team, members):
        if pe.rank == members[-1]:
            time.sleep(0.01)
        entered = pe.now()
        if pe.rank in members:
            getattr(shmem, f"rocshmem_{name}")(team)
        _, left = pe.now()
        entries = pe.gather(entered)
        if pe.rank in members:
            last = max(entries[rank][1] for rank in members if entries[rank][0] == pe.node)
            assert left >= last, "left before the last member entered"


def test_destroyed_teams_make_room(pe):
    """rocSHMEM has room for 38 at a time."""
    for _ in range(45):
        with team_of(pe, "all") as (team, _):
            assert shmem.rocshmem_team_n_pes(team) == pe.size
