"""Jobs that take their ranks from mpi4py or from torch.distributed."""

import os
from typing import Any

from . import _core, _mpi
from ._gpu import hip_device_synchronize, set_hip_device_from_env
from ._launch import Launch, current_launch
from ._lifecycle import new_id, require_no_job, rocshmem_finalize, start_with_id
from ._transports import choose, load_library, transport

_initialized = False


def init_with_mpi(mpi_comm: Any = None) -> None:
    """Start a job on an mpi4py communicator, by default MPI's world."""
    global _initialized
    require_no_job()
    comm = _mpi.world(current_launch().size) if mpi_comm is None else mpi_comm
    set_hip_device_from_env()
    name = choose(_mpi.is_on_one_node(comm))
    load_library(name)
    comm.Barrier()
    uid = comm.bcast(new_id(name) if comm.rank == 0 else None)
    start_with_id(name, comm.rank, comm.size, uid, comm)
    _initialized = True


def init_rocshmem_by_uniqueid(group: Any) -> None:
    """Start a job on a torch process group. None is the default group."""
    import torch.distributed as dist

    require_no_job()
    group = dist.group.WORLD if group is None else group
    rank, size = dist.get_rank(group), dist.get_world_size(group)
    if rank < 0:
        raise _core.RankError("this process is not in the group")
    name = transport()
    load_library(name)
    # Unlike a broadcast, this is a barrier too.
    shared = [b""] * size
    dist.all_gather_object(shared, new_id(name) if rank == 0 else b"", group=group)
    start_with_id(name, rank, size, shared[0])
    hip_device_synchronize()


def _describe_to_torch(launch: Launch) -> None:
    defaults = {
        "RANK": launch.rank,
        "WORLD_SIZE": launch.size,
        "LOCAL_RANK": launch.local_rank,
        "MASTER_ADDR": os.environ.get("ROCSHMEM_MASTER_ADDR", "127.0.0.1"),
        "MASTER_PORT": os.environ.get("ROCSHMEM_MASTER_PORT", "29500"),
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, str(value))


def init_with_torch(
    group: Any = None, backend: str = "cpu:gloo,cuda:nccl", init_method: str | None = None
) -> None:
    """Start a job on a torch process group, and start torch.distributed first if need be."""
    global _initialized
    import torch
    import torch.distributed as dist

    require_no_job()
    launch = current_launch()
    if transport() == "rocshmem":
        torch.cuda.set_device(launch.local_rank % max(torch.cuda.device_count(), 1))
    if not dist.is_initialized():
        _describe_to_torch(launch)
        if not (torch.cuda.is_available() and dist.is_nccl_available()):
            backend = backend.replace(",cuda:nccl", "")
        dist.init_process_group(
            backend, init_method=init_method, rank=launch.rank, world_size=launch.size
        )
    init_rocshmem_by_uniqueid(group)
    _initialized = True


def _finalize() -> bool:
    global _initialized
    was_initialized, _initialized = _initialized, False
    if was_initialized and _core._is_running():
        hip_device_synchronize()
        rocshmem_finalize()
    return was_initialized


def finalize_with_mpi() -> None:
    """End a job that an init_with_ function started, if any. MPI stays up."""
    _finalize()


def finalize_with_torch() -> None:
    """End a job that an init_with_ function started, if any, and torch's process group."""
    if _finalize():
        import torch.distributed as dist

        if dist.is_initialized():
            dist.destroy_process_group()
