"""Launchers, settings and the ways to join a job."""

import os
import sys
from contextlib import ExitStack

import pytest
from jobs import TIMEOUT_SECONDS, job, launcher, lines, python, run, started

import rocshmem4py as shmem
from rocshmem4py._mpiexec import mpiexec_command, mpiexec_environment
from rocshmem4py._settings import heap_bytes

COUNT = """
def count():
    word = shmem.rocshmem_calloc(1, 4)
    shmem.rocshmem_int_atomic_inc(word, 0)
    shmem.rocshmem_barrier_all()
    say(shmem.transport(), shmem.rocshmem_int_atomic_fetch(word, 0))
"""


def test_calls_before_init_and_after_finalize():
    source = """
        attempt(shmem.rocshmem_my_pe)
        with shmem.job():
            word = shmem.rocshmem_malloc(4)
        attempt(shmem.rocshmem_int_atomic_inc, word, 0)
        attempt(shmem.rocshmem_finalize)
    """
    *after, before = lines(python(source, join=False))
    assert before == "StateError: rocshmem4py is not initialized: call rocshmem_init() first"
    assert ["StateError: rocshmem4py has been finalized" in line for line in after] == [True] * 2


def test_gpu_node_without_the_transport_needs_a_named_one(monkeypatch, tmp_path):
    monkeypatch.setattr(shmem._transports, "_GPU_DRIVER", tmp_path)
    monkeypatch.setattr(shmem._transports, "library_path", lambda name: tmp_path / "absent")
    assert shmem.transport() == "shm"
    monkeypatch.delenv("ROCSHMEM4PY_TRANSPORT")
    with pytest.raises(shmem.RocshmemError, match=r"has an AMD GPU.*set ROCSHMEM4PY_TRANSPORT"):
        shmem.rocshmem_init()


def test_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with shmem.job() as alone:
        assert alone.transport == "shm"


def test_sixteen_pes_on_two_cores():
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    source = COUNT + "for _ in range(300): shmem.rocshmem_barrier_all()\ncount()"
    assert lines(["taskset", "-c", cores, *launcher(16), *python(source)]) == ["shm 16"] * 16


def test_jobs_side_by_side_stay_apart():
    command = launcher(2) + python(COUNT + "count()")
    with ExitStack() as stack:
        jobs = [stack.enter_context(started(command, MASTER_PORT="1")) for _ in range(3)]
        assert [each.communicate(timeout=TIMEOUT_SECONDS)[0] for each in jobs] == [
            "shm 2\nshm 2\n"
        ] * 3


def test_one_job_after_another(transport):
    source = COUNT + "for _ in range(3):\n    with shmem.job(): count()"
    assert job(2, source, transport, join=False) == [f"{transport} 2"] * 6


def under_mpiexec(size, source, transport):
    command = [*mpiexec_command(), "-n", str(size), *python(COUNT + source, join=False)]
    return lines(command, **{**mpiexec_environment(), "ROCSHMEM4PY_TRANSPORT": transport})


def test_shm_under_mpiexec_needs_no_mpi():
    source = "with shmem.job(): count()\nassert 'mpi4py' not in sys.modules"
    assert under_mpiexec(2, source, "shm") == ["shm 2"] * 2


def test_init_with_mpi_on_a_part_of_the_world(transport):
    source = """
from mpi4py import MPI
shmem.init_with_mpi(MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank == 1))
count()
shmem.finalize_with_mpi()
shmem.finalize_with_mpi()
MPI.COMM_WORLD.Barrier()
"""
    assert under_mpiexec(3, source, transport) == [f"{transport} {n}" for n in (1, 2, 2)]


def test_torchrun_and_tensors():
    source = """
        import torch
        from rocshmem4py.interop import torch as interop

        shmem.init_with_torch()
        me = shmem.rocshmem_my_pe()
        a, b, c, d = (interop.create_tensor((2,), torch.int32) for _ in range(4))
        a.copy_(torch.tensor([10, 20]) + me)
        interop.barrier_all()
        interop.put(b, a, 1 - me)
        interop.alltoall(0, c, a)
        interop.broadcast(0, d, a, 1)
        say(me, *(x.tolist() for x in (b, c, d, interop.get_peer_tensor(a, 1 - me))))
        shmem.finalize_with_torch()
        assert not torch.distributed.is_initialized()
    """
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    printed = lines(torchrun + python(source, join=False), GLOO_SOCKET_IFNAME="lo")
    # With torch 2.10, Gloo says on standard output that it has connected.
    assert [line for line in printed if "peer ranks" not in line] == [
        "0 [11, 21] [10, 11] [11, 21] [11, 21]",
        "1 [10, 20] [20, 21] [11, 21] [10, 20]",
    ]


def test_unique_id():
    uid = shmem.rocshmem_get_uniqueid()
    source = f"{COUNT}shmem.rocshmem_init_attr(1 - int(os.environ['RANK']), 2, {uid!r}); count()"
    assert job(2, source, join=False) == ["shm 2"] * 2
    with pytest.raises(RuntimeError, match="128 bytes, not 3"):
        shmem.rocshmem_init_attr(0, 1, b"abc")
    with pytest.raises(RuntimeError, match="not made by rocshmem_get_uniqueid on this node"):
        shmem.rocshmem_init_attr(0, 1, bytes(128))


@pytest.mark.parametrize("size", ["1.5G", "1.5 GiB", "1536m", "1610612736", "0.00146484375T"])
def test_sizes_mean_what_they_do_to_every_command(monkeypatch, size):
    monkeypatch.setenv("ROCSHMEM_HEAP_SIZE", size)
    assert heap_bytes() == 3 * 2**29


def test_heap_sizes_must_agree():
    source = """
        os.environ["ROCSHMEM_HEAP_SIZE"] = str(1000 + int(os.environ["RANK"]))
        attempt(shmem.rocshmem_init)
    """
    wanted = "MismatchError: mismatched ROCSHMEM_HEAP_SIZE: PE 0 has 1000, and PE 1 has 1001"
    assert job(2, source, join=False) == [wanted] * 2


@pytest.mark.parametrize(
    ("variables", "text"),
    [
        ({"ROCSHMEM4PY_TRANSPORT": "tcp"}, "must be auto, rocshmem, shm or mpi, not 'tcp'"),
        ({"ROCSHMEM_HEAP_SIZE": "lots"}, "ROCSHMEM_HEAP_SIZE must be a size"),
        ({"ROCSHMEM_HEAP_SIZE": "2T"}, "from 1 byte to 1T"),
        ({"ROCSHMEM4PY_INIT_TIMEOUT": "0"}, "positive number of seconds"),
        ({"RANK": "2", "WORLD_SIZE": "2"}, "RANK=2 is not in a job"),
        ({"RANK": "0", "WORLD_SIZE": "513"}, "at most 512 PEs"),
        ({"RANK": "0", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2"}, "spans several nodes"),
        ({"RANK": "0", "WORLD_SIZE": "2", "ROCSHMEM4PY_INIT_TIMEOUT": "0.05"}, "PE 1 did not join"),
        ({"RANK": "1", "WORLD_SIZE": "2", "ROCSHMEM4PY_INIT_TIMEOUT": "0.05"}, "PE 0 did not join"),
    ],
)
def test_bad_setting(monkeypatch, variables, text):
    for name, value in {"ROCSHMEM4PY_JOB": str(os.getpid()), **variables}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((ValueError, shmem.RocshmemError), match=text):
        shmem.rocshmem_init()


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["-n", "0", "true"], 2, "-n must be from 1 to 512"),
        (["-n", "2"], 2, "give a command"),
        (["-n", "2", "no such program"], 127, "is not a command"),
        (["-n", "2", "--", "sh", "-c", "exit $((RANK * 5))"], 5, "PE 1 exited with status 5"),
    ],
)
def test_launcher_status(arguments, status, text):
    result = run(["rocshmem4py-run", *arguments])
    assert result.returncode == status
    assert text in result.stderr


def test_launcher_passes_arguments_as_they_are():
    words = ["-n", "$HOME; `id`", "--transport"]
    assert lines([*launcher(1), "printf", r"%s\n", *words]) == sorted(words)
