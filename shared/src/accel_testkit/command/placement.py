"""This process's share of a job: its shard, its cards and the folder for its results."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from pathlib import Path

from accel_testkit.errors import UsageError
from accel_testkit.node.launchers import Launch
from accel_testkit.results import Part
from accel_testkit.suite import Suite


@dataclass(frozen=True)
class Share:
    shard: Part | None
    cards: list[int] | None
    """None for all that the node has."""
    out: Path
    launch: Launch | None


def take_share(suite: Suite, arguments: argparse.Namespace, launch: Launch | None) -> Share:
    shard, cards = arguments.shard, arguments.cards
    if cards != [0] and not suite.per_card:
        raise UsageError("--cards does not apply: each case of this suite uses several cards")
    if shard == "auto":
        if launch is None:
            raise UsageError("--shard auto needs srun or mpiexec; without one, give I/N")
        shard = Part(launch.rank.index + 1, launch.rank.count)
    if cards == "local":
        if launch is None or launch.local_rank is None:
            raise UsageError("--cards local needs srun or mpiexec; without one, name the cards")
        cards = [launch.local_rank]
    out = arguments.out or Path("results", suite.name)
    if launch and launch.rank.count > 1:
        out /= f"rank-{launch.rank.index}"
    elif shard and not arguments.out:
        out /= f"shard-{shard.index}"
    return Share(shard, None if cards == "all" else cards, out, launch)
