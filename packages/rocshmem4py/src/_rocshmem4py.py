"""The name of the vendor binding's extension module, for programs that import it directly."""

from typing import Any

import rocshmem4py
from rocshmem4py import *  # noqa: F403


def __getattr__(name: str) -> Any:
    return getattr(rocshmem4py, name)


def rocshmem_team_split_strided(  # type: ignore[no-redef]
    parent: int,
    start: int,
    stride: int,
    size: int,
    config: rocshmem4py.TeamConfig | None = None,
    mask: int = 0,
) -> tuple[int, int]:
    """As in the package, but a PE outside the team gets 0, and _live_teams is left alone."""
    status, team = rocshmem4py._core._split(parent, start, stride, size, config, mask)
    return status, 0 if team == rocshmem4py.ROCSHMEM_TEAM_INVALID else team
