"""This process's place in a job: its shard, its cards and the folder for its results."""

from __future__ import annotations

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

from accel_testkit.errors import UsageError
from accel_testkit.node.devices import VISIBLE_CARDS
from accel_testkit.node.launchers import Launch
from accel_testkit.results import Part
from accel_testkit.suite import Suite

ALONE = Part(0, 1)
# The span of a rank that leaves a suite to its node's first rank.
STANDBY = "standby"


@dataclass(frozen=True)
class Placement:
    out: Path
    launch: Launch | None
    job: str
    shard: Part | None = None
    cards: list[int] | None = None
    """None until the visible cards have been counted."""
    share: Part = ALONE
    """Of those, among the ranks that see the same ones."""
    node: Part = ALONE
    """Among the nodes that take the suite's cases across nodes together."""
    span: str = ""
    """If `qualify` formed that group, its name. Only the cases across nodes are then run."""

    def choose_cards(self, count: int) -> list[int]:
        return list(range(self.share.index, count, self.share.count))


def find_placement(suite: Suite, arguments: argparse.Namespace, launch: Launch | None) -> Placement:
    check_launcher_options(arguments, launch)
    if arguments.cards != [0] and not suite.per_card:
        raise UsageError("--cards does not apply: each case of this suite uses several cards")
    shard = shard_of(arguments, launch)
    share, node, span = ALONE, ALONE, ""
    if launch and not shard:
        node = launch.node or ALONE
        if not suite.per_card and launch.local_rank:
            span = STANDBY  # two jobs on one card would fight over its ports
        elif suite.per_card and launch.local_count != 1:
            node = ALONE
        # A rank that was shown cards of its own must not divide them again.
        is_shown_all = not any(name in os.environ for name in VISIBLE_CARDS)
        if arguments.cards == "split" and launch.local_count and is_shown_all:
            share = Part(launch.local_rank or 0, launch.local_count)
    out = results_folder(suite, arguments, launch)
    job = arguments.job or (launch.job if launch else "")
    return Placement(out, launch, job, shard, named_cards(arguments, launch), share, node, span)


def check_launcher_options(arguments: argparse.Namespace, launch: Launch | None) -> None:
    if arguments.shard == "auto" and launch is None:
        raise UsageError("--shard auto needs srun or mpiexec; without one, give I/N")
    if arguments.cards == "local" and (launch is None or launch.local_rank is None):
        raise UsageError("--cards local needs srun or mpiexec; without one, name the cards")


def named_cards(arguments: argparse.Namespace, launch: Launch | None) -> list[int] | None:
    if arguments.cards == "local" and launch:
        return [launch.local_rank or 0]
    return arguments.cards if isinstance(arguments.cards, list) else None


def results_folder(suite: Suite, arguments: argparse.Namespace, launch: Launch | None) -> Path:
    out: Path = arguments.out or Path("results", suite.name)
    shard = shard_of(arguments, launch)
    if shard and not arguments.out and folder_of_rank(out, launch) == out:
        return out / f"shard-{shard.index}"
    return folder_of_rank(out, launch)


def folder_of_rank(out: Path, launch: Launch | None) -> Path:
    return out / f"rank-{launch.rank.index}" if launch and launch.rank.count > 1 else out


def shard_of(arguments: argparse.Namespace, launch: Launch | None) -> Part | None:
    if arguments.shard == "auto":
        return Part(launch.rank.index + 1, launch.rank.count) if launch else None
    shard: Part | None = arguments.shard
    return shard
