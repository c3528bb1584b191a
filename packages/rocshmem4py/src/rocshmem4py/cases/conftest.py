"""A case whose first parameter is `pe` runs on every PE of its configuration's job."""

import pytest

from accel_testkit import CannotRun, current_run, unsupported
from accel_testkit.ranks import CaseEnded, Ranks
from rocshmem4py._mpiexec import mpiexec_command
from rocshmem4py.harness.hip import count_visible_gpus
from rocshmem4py.harness.setups import job_of, setups, starts_by_mpi

# The configurations that did not start from a unique ID.
NEED_MPI: set[str] = set()
PES = Ranks(lambda run: job_of(run, run.configuration in NEED_MPI), parameter="pe")


def pytest_configure(config):
    PES.register(config)


def pytest_accel_probe(run):
    """A host job that cannot start fails its cases. A GPU that is not there fails none."""
    if run.device != "rocm" or run.configuration != next(iter(setups(run))):
        return None
    try:
        pes = PES.start()
    except CaseEnded as error:
        raise CannotRun(f"rocSHMEM does not start on this node: {error}\n{error.log}") from None
    gpus = [pe.pop("gpu") for pe in pes]
    cards = len({gpu["pci"] for gpu in gpus})
    return {**pes[0], "gpus": gpus, "cards": cards, "chip": gpus[0]["name"]}


@pytest.fixture(scope="session")
def setup():
    run = current_run()
    return setups(run)[run.configuration]


@pytest.fixture(autouse=True)
def _no_shared_gpus(run, setup):
    if run.device != "rocm" or run.options["share_gpus"]:
        return
    if setup.pes_per_node > count_visible_gpus():
        unsupported(f"{setup.pes_per_node} PEs would share GPUs, which --share-gpus allows")


@pytest.fixture(autouse=True)
def _start_between_nodes(run, setup):
    """With no NIC that GDA drives, rocSHMEM takes RO, which exits unless mpiexec started it."""
    if run.device != "rocm" or not setup.spans_nodes or starts_by_mpi(run) or NEED_MPI:
        return
    try:
        PES.start()
    except CaseEnded as error:
        try:
            mpiexec_command("rocshmem")
        except FileNotFoundError as missing:
            reason = f"{error}. The RO backend would need --with-mpi, but {missing}"
            raise CaseEnded(error.verdict, reason, error.log) from None
        NEED_MPI.add(setup.name)
