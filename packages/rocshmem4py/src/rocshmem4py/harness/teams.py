"""The teams that cases use, for any number of PEs."""

from collections.abc import Iterator
from contextlib import contextmanager

import rocshmem4py

from .pe import PE

# Slices of the world. None is the world itself.
SHAPES = {
    "world": None,
    "all": slice(None),
    "even": slice(None, None, 2),
    "tail": slice(-2, None),
    "last": slice(-1, None),
}


@contextmanager
def split(parent: int, members: range) -> Iterator[int]:
    """After a failure the team is left alone: destroying it is collective."""
    status, team = rocshmem4py.rocshmem_team_split_strided(
        parent, members.start, members.step, len(members)
    )
    assert status == 0, f"the split ended with status {status}"
    yield team
    rocshmem4py.rocshmem_team_destroy(team)


@contextmanager
def team_of(pe: PE, shape: str) -> Iterator[tuple[int, range]]:
    """The team, and the world ranks of its members."""
    world, part = range(pe.size), SHAPES[shape]
    if part is None:
        yield rocshmem4py.ROCSHMEM_TEAM_WORLD, world
        return
    with split(rocshmem4py.ROCSHMEM_TEAM_WORLD, world[part]) as team:
        yield team, world[part]
