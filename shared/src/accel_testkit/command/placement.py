"""This process's place in a job: its shard, its cards and the folder for its results."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from pathlib import Path

from accel_testkit.errors import UsageError
from accel_testkit.node.launchers import Launch
from accel_testkit.results import Part
from accel_testkit.suite import Suite


@dataclass(frozen=True)
class Placement:
    shard: Part | None
    cards: list[int] | None
    """None until the node's cards have been counted."""
    out: Path
    launch: Launch | None
    splits_cards: bool = False

    @property
    def node(self) -> Part:
        """Among the nodes that can share a job: each runs the command once, on the same cases."""
        if self.launch and self.launch.local_count == 1 and not self.shard:
            return self.launch.rank
        return Part(0, 1)

    def choose_cards(self, count: int) -> list[int]:
        launch = self.launch
        if not (self.splits_cards and launch and launch.local_count and count):
            return list(range(count))
        return list(range((launch.local_rank or 0) % count, count, launch.local_count))


def find_placement(suite: Suite, arguments: argparse.Namespace, launch: Launch | None) -> Placement:
    check_launcher_options(arguments, launch)
    cards = arguments.cards
    if cards != [0] and not suite.per_card:
        raise UsageError("--cards does not apply: each case of this suite uses several cards")
    if cards == "local" and launch:
        cards = [launch.local_rank]
    return Placement(
        _shard(arguments, launch),
        cards if isinstance(cards, list) else None,
        results_folder(suite, arguments, launch),
        launch,
        splits_cards=cards == "split",
    )


def check_launcher_options(arguments: argparse.Namespace, launch: Launch | None) -> None:
    if arguments.shard == "auto" and launch is None:
        raise UsageError("--shard auto needs srun or mpiexec; without one, give I/N")
    if arguments.cards == "local" and (launch is None or launch.local_rank is None):
        raise UsageError("--cards local needs srun or mpiexec; without one, name the cards")


def results_folder(suite: Suite, arguments: argparse.Namespace, launch: Launch | None) -> Path:
    out: Path = arguments.out or Path("results", suite.name)
    shard = _shard(arguments, launch)
    if shard and not arguments.out and folder_of_rank(out, launch) == out:
        return out / f"shard-{shard.index}"
    return folder_of_rank(out, launch)


def folder_of_rank(out: Path, launch: Launch | None) -> Path:
    return out / f"rank-{launch.rank.index}" if launch and launch.rank.count > 1 else out


def _shard(arguments: argparse.Namespace, launch: Launch | None) -> Part | None:
    if arguments.shard == "auto":
        return Part(launch.rank.index + 1, launch.rank.count) if launch else None
    shard: Part | None = arguments.shard
    return shard
