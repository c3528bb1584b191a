"""The suite's configurations: each is a route, a number of PEs, and a way to launch them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from accel_testkit import Run, UsageError, current_run
from accel_testkit.ranks import Job, Layout, Process, child_processes
from rocshmem4py._mpiexec import ROCSHMEM_MPI_SETTINGS, mpiexec_command, mpiexec_defaults
from rocshmem4py._settings import requested_transport

from .hip import count_visible_gpus
from .routes import ROUTES, Route

_DEFAULTS = {
    # The largest transfer is 256 MiB, and has a source and a dest.
    "ROCSHMEM_HEAP_SIZE": "640M",
    "OPENBLAS_NUM_THREADS": "1",
}
# HIP shares 4 hardware queues between streams, so a held stream could hold up another.
_FEWEST_QUEUES = 8
_FORWARDED = (
    "ROCSHMEM",
    "HIP_",
    "HSA_",
    "ROCR_",
    "UCX_",
    "ROCM_PATH",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
)


@dataclass(frozen=True)
class Setup:
    name: str
    route: Route
    pes_per_node: int
    level: str = "quick"
    has_every_link: bool = False
    """It runs the cases that go through all pairs of PEs."""
    spans_nodes: bool = False
    with_torch: bool = False
    """torch is imported before rocSHMEM is loaded, so that both use one HIP runtime."""
    through_nics: bool = False
    """PEs of one node reach each other as those of different nodes do."""
    obstacle: str = ""

    @property
    def is_opt_in(self) -> bool:
        return self.with_torch or bool(self.obstacle)

    @property
    def runs_kernels(self) -> bool:
        return self.route.device == "rocm" and not self.is_opt_in


def chosen_routes(run: Run) -> list[Route]:
    """Those that the user named, or else all of the device's."""
    offered = {name: route for name, route in ROUTES.items() if route.device == run.device}
    named = run.options["transport"] or requested_transport()
    if named == "auto":
        return list(offered.values())
    names = list(dict.fromkeys(named.split(",")))
    for name in names:
        if name not in offered:
            raise UsageError(
                f"--device {run.device} has no transport {name!r}: it has {', '.join(offered)}"
            )
    return [offered[name] for name in names]


def setups(run: Run) -> dict[str, Setup]:
    """On a GPU, the first has a PE on every GPU. Those that span nodes come last."""
    found = [setup for route in chosen_routes(run) for setup in _setups_of(run, route)]
    return {setup.name: setup for setup in sorted(found, key=lambda setup: setup.spans_nodes)}


def _setups_of(run: Run, route: Route) -> list[Setup]:
    if obstacle := route.obstacle():
        return [Setup(f"{route.name}-missing", route, 0, obstacle=obstacle)]
    if route.device == "rocm":
        per_node = count_visible_gpus()
        others = {size: level for size, level in route.levels.items() if size != per_node}
        levels, linked = {per_node: "quick", **others}, {per_node} - {1}
    else:
        per_node, levels, linked = 1, dict(route.levels), {2, 3}
    found = [
        Setup(f"{route.name}-{size}", route, size, level, has_every_link=size in linked)
        for size, level in levels.items()
    ]
    if route.has_tensors:
        size = per_node if route.device == "rocm" else 2
        found.append(Setup(f"{route.name}-torch", route, size, "standard", with_torch=True))
    if route.device == "rocm" and per_node > 1 and (run.options["nics"] or _network_backend()):
        name, level = f"{route.name}-nics", "quick" if run.options["nics"] else "standard"
        found.append(Setup(name, route, per_node, level, has_every_link=True, through_nics=True))
    if route.spans_nodes:
        name = f"{route.name}-nodes"
        found.append(Setup(name, route, per_node, has_every_link=True, spans_nodes=True))
    return found


def names_of(condition: Callable[[Setup], bool]) -> list[str]:
    """For a `configurations` mark."""
    return [name for name, setup in setups(current_run()).items() if condition(setup)]


def _network_backend() -> str:
    """The one that the user named, if any."""
    name = os.environ.get("ROCSHMEM_BACKEND", "").strip().lower()
    return name if name in ("gda", "ro") else ""


def starts_by_mpi(run: Run) -> bool:
    """rocSHMEM's RO backend has no other start."""
    wants_ro = _network_backend() == "ro"
    with_mpi = os.environ.get("ROCSHMEM_UNIQUEID_WITH_MPI", "0") not in ("", "0")
    return bool(run.options["with_mpi"]) or wants_ro or with_mpi


def _environment_of(setup: Setup, by_mpi: bool) -> dict[str, str]:
    route = setup.route
    defaults = _DEFAULTS | (ROCSHMEM_MPI_SETTINGS if by_mpi and route.device == "rocm" else {})
    environment = {name: os.environ.get(name, value) for name, value in defaults.items()}
    queues = os.environ.get("GPU_MAX_HW_QUEUES", "").strip()
    environment["GPU_MAX_HW_QUEUES"] = str(
        max(int(queues) if queues.isdecimal() else 0, _FEWEST_QUEUES)
    )
    if setup.through_nics:
        environment["ROCSHMEM_BACKEND"] = _network_backend() or "gda"
        environment["ROCSHMEM_DISABLE_MIXED_IPC"] = "1"
    return environment | {**route.environment, "ROCSHMEM4PY_TRANSPORT": route.transport}


def job_of(run: Run, needs_mpi: bool = False) -> Job:
    setup = setups(run)[run.configuration]
    route = setup.route
    by_mpi = (
        needs_mpi or route.transport == "mpi" or (route.device == "rocm" and starts_by_mpi(run))
    )
    environment = _environment_of(setup, by_mpi)

    def mpiexec(command: Sequence[str], layout: Layout) -> list[Process]:
        """Node 0 starts the ranks of all nodes, which inherit nothing from it."""
        if layout.node != 0:
            return []
        on_one_node = len(layout.hosts) == 1
        words = [*route.prefix, *mpiexec_command(route.transport), "-n", str(layout.size)]
        # Under srun, mpiexec's own job step shares the nodes with the suite's.
        defaults = mpiexec_defaults(on_one_node, route.transport) | {"SLURM_OVERLAP": "1"}
        variables = {k: v for k, v in defaults.items() if k not in os.environ | environment}
        if not on_one_node:
            hosts = ",".join(f"{host}:{layout.ranks_per_node}" for host in layout.hosts)
            inherited = {k: v for k, v in os.environ.items() if k.startswith(_FORWARDED)}
            settings = (f"{name}={value}" for name, value in (inherited | environment).items())
            words += ["-host", hosts, "env", *settings]
        return [Process([*words, *command], variables)]

    return Job(
        f"rocshmem4py.harness.pe:{'TorchPE' if setup.with_torch else 'PE'}",
        setup.pes_per_node,
        mpiexec if by_mpi else child_processes,
        environment,
        noun="PE",
    )
