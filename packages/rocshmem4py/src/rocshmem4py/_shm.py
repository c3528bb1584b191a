"""The start of the shm transport: PE 0 makes a nameless file, and hands it to the others."""

import ctypes
import fcntl
import os
from contextlib import ExitStack

from ._core import RankError
from ._rendezvous import Rendezvous
from ._settings import heap_bytes
from ._transports import plugin

MAX_PES = 512
_MFD_CLOEXEC = 1


def _nameless_file() -> int:
    # conda's Python is built without os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"rocshmem4py", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "memfd_create")
    return descriptor


def start(key: str, rank: int, size: int) -> None:
    if size > MAX_PES:
        raise RankError(f"the shm transport takes at most {MAX_PES} PEs, not {size}")
    heap = heap_bytes()
    terms = {"transport": "shm", "ROCSHMEM_HEAP_SIZE": heap}
    with Rendezvous(key, rank, size, terms) as rendezvous, ExitStack() as on_failure:
        segment = _nameless_file() if rank == 0 else rendezvous.join()[1][0]
        on_failure.callback(os.close, segment)
        if rank == 0:
            os.fchmod(segment, 0o600)
            rendezvous.host(b"", [segment])
        # The others know that this PE is alive for as long as it holds this lock.
        fcntl.lockf(segment, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, rank)
        rendezvous.confirm()
        plugin("shm").start(rank, size, heap, b"", {"descriptor": segment})
        on_failure.pop_all()
