"""How a suite describes a job of ranks, and how its processes are launched."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    """Ranks are numbered node by node."""

    hosts: Sequence[str]
    node: int
    ranks_per_node: int
    master_address: str
    master_port: int

    @property
    def size(self) -> int:
        return len(self.hosts) * self.ranks_per_node

    @property
    def local_ranks(self) -> range:
        return range(self.node * self.ranks_per_node, (self.node + 1) * self.ranks_per_node)


@dataclass(frozen=True)
class Process:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    """Added to the job's."""
    rank: int | None = None
    """None if it starts the ranks, as mpiexec does. They must then find RANK, or MPI's rank."""


Launcher = Callable[[Sequence[str], Layout], Sequence[Process]]
"""Given the command of a rank, which is the same for all, returns what this node must start."""


def child_processes(command: Sequence[str], layout: Layout) -> list[Process]:
    """One process for each rank of this node, with torchrun's variables."""
    shared = {
        "WORLD_SIZE": str(layout.size),
        "LOCAL_WORLD_SIZE": str(layout.ranks_per_node),
        "MASTER_ADDR": layout.master_address,
        "MASTER_PORT": str(layout.master_port),
    }
    return [
        Process(command, {**shared, "RANK": str(rank), "LOCAL_RANK": str(local_rank)}, rank)
        for local_rank, rank in enumerate(layout.local_ranks)
    ]


@dataclass(frozen=True)
class Job:
    rank_class: str
    """A subclass of `Rank`, as "module:Class". Only the ranks import it."""
    ranks_per_node: int
    launcher: Launcher = child_processes
    environment: Mapping[str, str] = field(default_factory=dict)
    """Added to the worker's."""
    noun: str = "rank"
    """What messages call a rank."""
    restart_after_failure: bool = True
    """If not, the ranks are kept when each of them either finished or failed an assertion."""
    start_seconds: float = 300.0
    extra_seconds: float = 0.0
    """Added to the limits of the set-up and of each case, as for a job of many ranks."""
    retry_seconds: float = 0.0
    """The pause before the second try to start, for a library that frees its ports late."""
