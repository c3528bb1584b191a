"""The job is the one that its configuration names."""

import os
import socket
from pathlib import Path

import numpy as np
import pytest

import rocshmem4py as shmem
from accel_testkit import unsupported
from rocshmem4py.harness import RECORDED_PREFIXES, hip
from rocshmem4py.harness.setups import names_of


def test_ranks(pe):
    assert (shmem.rocshmem_my_pe(), shmem.rocshmem_n_pes()) == (pe.rank, pe.size)
    gpus = set(pe.gather((pe.node, hip.describe_gpu()["index"]))) if pe.has_gpu else ()
    hosts = set(pe.gather(socket.gethostname()))
    job = {"hosts": len(hosts), "pes": pe.size, "gpus": len(gpus), "backend": shmem.backend()}
    if pe.has_gpu:
        job["path"] = path_of(pe)
    variables = {k: v for k, v in sorted(os.environ.items()) if k.startswith(RECORDED_PREFIXES)}
    pe.record(job=job, variables=variables)


def path_of(pe):
    """Whatever the backend, rocSHMEM reaches by IPC every PE whose memory it has mapped."""
    word = pe.allocate(1)
    peers = (rank for rank in range(pe.size) if rank != pe.rank)
    paths = {"IPC" if shmem.rocshmem_ptr(word.address, rank) else "network" for rank in peers}
    return " and ".join(sorted(paths))


@pytest.mark.configurations(*names_of(lambda setup: setup.through_nics))
def test_no_peer_is_reached_by_ipc(pe):
    assert path_of(pe) == "network", f"this {shmem.backend()} backend does not use the NICs"


def loopback_bytes():
    rows = (line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines())
    return next(int(counts.split()[0]) for name, _, counts in rows if name.strip() == "lo")


@pytest.mark.configurations("mpi-tcp-2", "mpi-tcp-3", "mpi-tcp-8")
def test_data_crosses_the_network(pe):
    block = pe.share(np.zeros(1 << 20, "uint8"))
    before = loopback_bytes()
    block.write(1, pe.right)
    assert shmem.transport() == "mpi"
    assert loopback_bytes() - before >= block.nbytes, "MPI did not use TCP"


@pytest.mark.configurations("mpi-missing", "mpi-tcp-missing")
def test_transport_is_available(setup):
    unsupported(setup.obstacle)
