"""What `srun`, `mpiexec` or torchrun tells a process about its place in a job."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from accel_testkit.errors import UsageError
from accel_testkit.results import Part


class Launcher(NamedTuple):
    rank: str
    size: str
    local_rank: str
    job: tuple[str, ...] = ()
    sign: str = ""
    """A variable that must be there too, where others may set those of the rank and size."""

    def is_in(self, environment: Mapping[str, str]) -> bool:
        return all(name in environment for name in (self.rank, self.size, self.sign or self.rank))


# The innermost comes first: torchrun's ranks inherit MPI's variables, and MPI's inherit Slurm's.
LAUNCHERS = (
    Launcher("RANK", "WORLD_SIZE", "LOCAL_RANK", ("TORCHELASTIC_RUN_ID",), "TORCHELASTIC_RUN_ID"),
    Launcher(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        ("PMIX_NAMESPACE",),
    ),
    Launcher("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    # Not SLURM_NTASKS, which a batch script has even though it runs only once.
    Launcher(
        "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ("SLURM_JOB_ID", "SLURM_STEP_ID")
    ),
)
_PREFIXES = (
    *("PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "OMPI_COMM_WORLD_", "MPI_LOCAL"),
    *("TORCHELASTIC_", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE"),
)


@dataclass(frozen=True)
class Launch:
    rank: Part
    local_rank: int | None
    job: str
    local_count: int | None = None
    """How many ranks this node has."""
    node: Part | None = None
    """This node among the job's, if the launcher tells."""
    node_list: str = ""
    """Their names, in Slurm's notation."""
    key: str = ""
    """The same for the job's ranks, and as far as can be told for no other job that is running."""


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    present = [each for each in LAUNCHERS if each.is_in(environment)]
    if not present:
        return None
    first = present[0]
    rank, size = _number(environment, first.rank), _number(environment, first.size)
    if rank >= size:
        raise UsageError(f"{first.rank} is {rank}, but {first.size} is only {size}")
    # `srun --mpi=pmi2` gives the rank in PMI's words too, but the rest only in its own.
    local = [each.local_rank for each in present if each.local_rank in environment]
    job = [environment[name] for each in present for name in each.job if name in environment]
    job = [name for name in job if name != "none"]  # torchrun's default
    local_rank = _number(environment, local[0]) if local else None
    local_count = _local_count(environment)
    key = [*job, environment.get("MASTER_PORT", "")] if first is LAUNCHERS[0] else job
    return Launch(
        Part(rank, size),
        local_rank,
        ".".join(job),
        local_count,
        _node(environment, Part(rank, size), local_count),
        environment.get("SLURM_STEP_NODELIST", "") if is_slurms_own(environment) else "",
        ".".join(filter(None, key)),
    )


def is_slurms_own(environment: Mapping[str, str]) -> bool:
    """Whether Slurm's variables are about this node: mpiexec may bring those of another along."""
    slurm = (environment.get("SLURM_PROCID"), environment.get("SLURM_STEP_NUM_TASKS"))
    mpi = (each for each in LAUNCHERS[1:3] if each.is_in(environment))
    return all(slurm == (environment[each.rank], environment[each.size]) for each in mpi)


def _node(environment: Mapping[str, str], rank: Part, local_count: int | None) -> Part | None:
    if LAUNCHERS[0].is_in(environment):
        if "GROUP_RANK" in environment and "GROUP_WORLD_SIZE" in environment:
            return Part(
                _number(environment, "GROUP_RANK"), _number(environment, "GROUP_WORLD_SIZE")
            )
    elif "SLURM_NODEID" in environment and is_slurms_own(environment):
        index = _number(environment, "SLURM_NODEID")
        if index < (count := len(_tasks_by_node(environment))):
            return Part(index, count)
    return rank if local_count == 1 else None


def _tasks_by_node(environment: Mapping[str, str]) -> list[int]:
    """Slurm writes 2(x3),1 for three nodes with two tasks, and then one node with one."""
    layout = environment.get("SLURM_STEP_TASKS_PER_NODE", "")
    groups = re.findall(r"([0-9]{1,6})(?:\(x([0-9]{1,6})\))?", layout)
    return [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]


def own_address(master: str) -> str:
    """This node's, on the network that leads to the job's first node. Nothing is sent."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(master, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as route:
            route.connect(address)
            return str(route.getsockname()[0])
    except OSError:
        return socket.gethostname()


def _local_count(environment: Mapping[str, str]) -> int | None:
    by_torchrun = ["LOCAL_WORLD_SIZE"] if "TORCHELASTIC_RUN_ID" in environment else []
    for name in (*by_torchrun, "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"):
        if name in environment:
            return _number(environment, name)
    if "SLURM_NODEID" not in environment:
        return None
    node, layout = _number(environment, "SLURM_NODEID"), _tasks_by_node(environment)
    return layout[node] if node < len(layout) else None


def without_launcher(environment: Mapping[str, str]) -> dict[str, str]:
    """A worker is no rank of the job, and its cases may start jobs of their own."""
    names = {name for each in LAUNCHERS for name in (each.rank, each.size, each.local_rank)}
    return {
        name: value
        for name, value in environment.items()
        if name not in names and not name.startswith(_PREFIXES)
    }


def _number(environment: Mapping[str, str], name: str) -> int:
    text = environment[name]
    if not text.isdecimal():
        raise UsageError(f"the launcher's variable {name} is {text!r}, not a number")
    return int(text)
