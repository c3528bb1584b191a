"""The making and the destruction of teams."""

from . import _core

_live_teams: set[int] = set()


def rocshmem_team_split_strided(
    parent: int,
    start: int,
    stride: int,
    size: int,
    config: _core.TeamConfig | None = None,
    mask: int = 0,
) -> tuple[int, int]:
    """Collectively make a team of the parent's PEs start, start + stride, and so on.

    Returns the status and the team, which is ROCSHMEM_TEAM_INVALID on a PE that is not in it.
    """
    status, team = _core._split(parent, start, stride, size, config, mask)
    if team != _core.ROCSHMEM_TEAM_INVALID:
        _live_teams.add(team)
    return status, team


def rocshmem_team_destroy(team: int) -> None:
    """Collectively destroy a team. Does nothing for the world and for ROCSHMEM_TEAM_INVALID."""
    _core._destroy(team)
    _live_teams.discard(team)
