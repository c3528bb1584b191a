"""What the launcher, whichever it was, says of this process."""

import os
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass

from ._core import RankError


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    on_one_node: bool = True
    by_mpi: bool = False
    # The same on every process of the job, and in no other job.
    key: str = ""


@dataclass(frozen=True)
class _Launcher:
    """The names of a launcher's variables."""

    rank: str
    size: str
    local_rank: str
    local_size: str
    by_mpi: bool
    key: Callable[[], str]


def _key_of(*names: str) -> str:
    return "/".join(os.environ.get(name, "") for name in names)


def _torch_key() -> str:
    return _key_of(
        "ROCSHMEM4PY_JOB",
        "MASTER_ADDR",
        "MASTER_PORT",
        "TORCHELASTIC_RUN_ID",
        "TORCHELASTIC_RESTART_COUNT",
    )


def _open_mpi_key() -> str:
    return _key_of("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMIX_SERVER_TMPDIR")


def _hydra_key() -> str:
    """Hydra does not name its jobs, but each has one proxy a node, at the far end of PMI_FD."""
    try:
        with socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as connection:
            return str(peer_credentials(connection)[0])
    except (KeyError, OSError):
        return str(os.getppid())


def peer_credentials(connection: socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    layout = struct.Struct("iII")
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    process, user, _ = layout.unpack(credentials)
    return process, user


# rocshmem4py-run sets torchrun's variables. Both come first, since mpiexec may have started them.
_LAUNCHERS = (
    _Launcher("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", False, _torch_key),
    _Launcher(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        True,
        _open_mpi_key,
    ),
    _Launcher("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", True, _hydra_key),
)


def _number(name: str, default: int = 0) -> int:
    value = os.environ.get(name)
    try:
        return int(value) if value else default
    except ValueError:
        raise ValueError(f"{name} must be an integer, not {value!r}") from None


def current_launch() -> Launch:
    """Without a launcher, the process is a job of one."""
    present = [
        names for names in _LAUNCHERS if os.environ.get(names.rank) and os.environ.get(names.size)
    ]
    if not present:
        return Launch(local_rank=_number("LOCAL_RANK"))
    # torchrun's variables are often copied by hand from mpiexec's, and then say less.
    names = next((names for names in present if os.environ.get(names.local_size)), present[0])
    rank, size = _number(names.rank), _number(names.size)
    if not 0 <= rank < size:
        raise RankError(f"{names.rank}={rank} is not in a job of {names.size}={size}")
    return Launch(
        rank=rank,
        size=size,
        local_rank=_number(names.local_rank, rank),
        on_one_node=_number(names.local_size, size) == size,
        by_mpi=names.by_mpi,
        key=names.key(),
    )
