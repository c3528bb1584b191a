"""The suite, as the testkit sees it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accel_testkit import CannotRun, Configuration, Option, Run, Suite, UsageError, run_suite
from rocshmem4py._mpiexec import mpiexec_command
from rocshmem4py._settings import heap_bytes, init_timeout, requested_transport
from rocshmem4py._transports import NOT_BUILT, library_path

from .harness import RECORDED_PREFIXES
from .harness.hip import count_visible_gpus
from .harness.routes import ROUTES
from .harness.setups import chosen_routes, setups, starts_by_mpi
from .harness.tables import tables

KNOWN_DEFECTS = Path(__file__).with_name("known-defects.txt")


def prepare(run: Run) -> None:
    try:
        routes = chosen_routes(run)
        heap_bytes()
        init_timeout()
    except ValueError as error:
        raise UsageError(str(error)) from None
    if run.device == "rocm":
        _require_rocshmem(run)
    # What was asked for by name must run. Of the rest, the report says what is missing.
    if run.options["transport"] or requested_transport() != "auto":
        for route in routes:
            if obstacle := route.obstacle():
                raise CannotRun(f"cannot test {route.name}: {obstacle}")


def _require_rocshmem(run: Run) -> None:
    if not library_path("rocshmem").exists():
        raise CannotRun(f"{NOT_BUILT}. To test the host transports only, pass --device cpu")
    try:
        if starts_by_mpi(run):
            mpiexec_command("rocshmem")
        if count_visible_gpus() == 0:
            raise CannotRun("HIP finds no GPU on this node")
    except (RuntimeError, FileNotFoundError, ValueError) as error:
        raise CannotRun(f"rocSHMEM does not start on this node: {error}") from None


def configurations(run: Run) -> list[Configuration]:
    return [
        Configuration(name, {}, setup.level, setup.is_opt_in, setup.spans_nodes)
        for name, setup in setups(run).items()
        if run.nodes > 1 or not setup.spans_nodes
    ]


def optional_areas(environment: Mapping[str, Any]) -> list[str]:
    areas = ["torch"]
    if not environment.get("host_atomics", True):
        areas += ["atomics", "contention"]
    if environment.get("backend") == "RO":  # every case of these meets a known defect
        areas += ["device_atomics", "device_experts"]
    return areas


SUITE = Suite(
    name="rocshmem4py-tests",
    distribution="rocshmem4py",
    description="Check rocSHMEM's host and device calls on every GPU, and between nodes.",
    cases=Path(__file__).with_name("cases"),
    devices=("rocm", "cpu"),
    configurations=configurations,
    options=[
        Option(
            "--transport",
            f"test only these, separated by commas: {', '.join(ROUTES)}",
            metavar="NAMES",
        ),
        Option("--with-mpi", "start rocSHMEM by mpiexec, and not from a unique ID", "switch"),
        Option("--nics", "also send between this node's GPUs through its NICs", "switch"),
        Option("--share-gpus", "also run the jobs that have more PEs than GPUs", "switch"),
    ],
    prepare=prepare,
    tables=tables,
    variables=sorted(name for name in os.environ if name.startswith(RECORDED_PREFIXES)),
    known=lambda run: [KNOWN_DEFECTS] if run.device == "rocm" else [],
    timeout=60.0,
    per_card=False,
    optional_areas=optional_areas,
)


def main() -> int:
    return run_suite(SUITE)
