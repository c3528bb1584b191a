"""The start and the end of a job."""

import atexit
import hashlib
import itertools
import operator
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _core, _mpi, _shm
from ._gpu import hip_device_synchronize, set_hip_device_from_env
from ._launch import Launch, current_launch
from ._rendezvous import Rendezvous, listen_for_exit, tell_peers_to_exit
from ._teams import _live_teams
from ._transports import choose, load_library, note_running, plugin, transport

_ID_BYTES = 128

# Tells one job from the next in processes that run several.
_generations = itertools.count()


def require_no_job() -> None:
    if _core._is_running():
        raise _core.StateError("rocshmem4py is already initialized")


def _started(name: str) -> None:
    note_running(name)
    _live_teams.clear()
    # Handlers run last in, first out, and this one must come before mpi4py's.
    atexit.unregister(_before_exit)
    atexit.register(_before_exit)


def _before_exit() -> None:
    _core._before_exit(hasattr(sys, "last_value"))


def rocshmem_init() -> None:
    """Join the job that rocshmem4py-run, torchrun or mpiexec started, or be a job of one."""
    require_no_job()
    launch = current_launch()
    name = choose(launch.on_one_node)
    key = f"{launch.key}/{next(_generations)}"
    if name == "mpi":
        world = _mpi.world(launch.size)
        _mpi.start(world, world.rank)
    elif name == "rocshmem" and launch.by_mpi:
        plugin(name).start(launch.rank, launch.size, 0, b"", {})
    elif not launch.on_one_node:
        remedy = "init_with_torch()" if name == "rocshmem" else "mpiexec and the mpi transport"
        raise _core.RocshmemError(f"this job spans several nodes: use {remedy}")
    elif name == "rocshmem":
        _start_rocshmem(launch.rank, launch.size, _share_vendor_id(key, launch))
    else:
        _shm.start(key, launch.rank, launch.size)
    _started(name)


def _start_rocshmem(rank: int, size: int, uid: bytes) -> None:
    listen_for_exit(uid, rank, size)
    plugin("rocshmem").start(rank, size, 0, uid, {})


def _share_vendor_id(key: str, launch: Launch) -> bytes:
    load_library("rocshmem")
    with Rendezvous(key, launch.rank, launch.size, {"transport": "rocshmem"}) as rendezvous:
        if launch.rank == 0:
            uid = plugin("rocshmem").unique_id()
            rendezvous.host(uid, [])
        else:
            uid, _ = rendezvous.join()
        rendezvous.confirm()
    return uid


def _node_mark() -> bytes:
    return hashlib.sha256(Path("/proc/sys/kernel/random/boot_id").read_bytes()).digest()


def new_id(name: str) -> bytes:
    if name == "rocshmem":
        return plugin(name).unique_id()
    mark = _node_mark()
    return mark + secrets.token_bytes(_ID_BYTES - len(mark))


def rocshmem_get_uniqueid() -> bytes:
    """128 bytes that name a new job. One process makes them, and all pass them to init_attr."""
    return new_id(transport())


def rocshmem_init_attr(rank: int, nranks: int, uid: bytes, /) -> None:
    """Join the job that uid names, as PE rank of nranks."""
    require_no_job()
    rank, nranks, uid = operator.index(rank), operator.index(nranks), bytes(memoryview(uid))
    if len(uid) != _ID_BYTES:
        raise _core.RocshmemError(f"a unique ID has {_ID_BYTES} bytes, not {len(uid)}")
    if not 0 <= rank < nranks:
        raise _core.RankError(f"rank {rank} is not in a job of {nranks} PEs")
    start_with_id(transport(), rank, nranks, uid)


def start_with_id(name: str, rank: int, size: int, uid: bytes, comm: Any = None) -> None:
    if name == "rocshmem":
        _start_rocshmem(rank, size, uid)
    elif name == "mpi":
        if comm is None:
            comm = _mpi.world(size) if size > 1 else _mpi.load_mpi().COMM_SELF
        _mpi.start(comm, rank)
    elif uid.startswith(_node_mark()):
        _shm.start(uid.hex(), rank, size)
    else:
        raise _core.RocshmemError(
            "the unique ID was not made by rocshmem_get_uniqueid on this node, and the shm "
            "transport cannot span nodes"
        )
    _started(name)


def rocshmem_finalize() -> None:
    """Collectively end the job, and release the teams and the memory that are left."""
    _core._finalize()
    _live_teams.clear()


def rocshmem_global_exit(status: int) -> None:
    """End every PE at once, with this exit status."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            stream.flush()
    _core._global_exit(status)
    tell_peers_to_exit(status)
    os._exit(status)


@dataclass(frozen=True)
class Job:
    """This process's place in the running job."""

    my_pe: int
    n_pes: int
    transport: str


def is_failure(error: BaseException) -> bool:
    """Whether a with block ended in a way that the other PEs may not share."""
    return not (isinstance(error, SystemExit) and not error.code)


@contextmanager
def job() -> Iterator[Job]:
    """Initialize, and finalize at the end of the block.

    After an exception this PE leaves at once instead, and the others get a PeerError.
    """
    set_hip_device_from_env()
    rocshmem_init()
    failed = False
    try:
        yield Job(_core.rocshmem_my_pe(), _core.rocshmem_n_pes(), transport())
    except BaseException as error:
        failed = is_failure(error)
        raise
    finally:
        try:
            if not failed and _core._is_running():
                hip_device_synchronize()
                rocshmem_finalize()
        finally:
            _core._abandon()
