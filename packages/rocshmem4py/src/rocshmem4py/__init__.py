"""rocSHMEM's host API, on AMD GPUs, on shared memory and on MPI."""

from typing import TYPE_CHECKING, Any

from . import _core, _gpu
from ._arrays import alltoall as alltoall
from ._arrays import broadcast as broadcast
from ._arrays import fcollect as fcollect
from ._arrays import get as get
from ._arrays import put as put
from ._arrays import put_signal as put_signal
from ._arrays import reduce as reduce
from ._arrays import test as test
from ._arrays import wait_until as wait_until
from ._buffer import SymmetricBuffer as SymmetricBuffer
from ._buffer import rocshmem_create_buffer as rocshmem_create_buffer
from ._buffer import rocshmem_get_heap_bases as rocshmem_get_heap_bases
from ._buffer import rocshmem_get_peer_buffer as rocshmem_get_peer_buffer
from ._buffer import symmetric_array as symmetric_array
from ._core import *  # noqa: F403
from ._frameworks import finalize_with_mpi as finalize_with_mpi
from ._frameworks import finalize_with_torch as finalize_with_torch
from ._frameworks import init_rocshmem_by_uniqueid as init_rocshmem_by_uniqueid
from ._frameworks import init_with_mpi as init_with_mpi
from ._frameworks import init_with_torch as init_with_torch
from ._gpu import hip_device_synchronize as hip_device_synchronize
from ._gpu import set_hip_device_from_env as set_hip_device_from_env
from ._lifecycle import Job as Job
from ._lifecycle import job as job
from ._lifecycle import rocshmem_finalize as rocshmem_finalize
from ._lifecycle import rocshmem_get_uniqueid as rocshmem_get_uniqueid
from ._lifecycle import rocshmem_global_exit as rocshmem_global_exit
from ._lifecycle import rocshmem_init as rocshmem_init
from ._lifecycle import rocshmem_init_attr as rocshmem_init_attr
from ._teams import _live_teams as _live_teams
from ._teams import rocshmem_team_destroy as rocshmem_team_destroy
from ._teams import rocshmem_team_split_strided as rocshmem_team_split_strided
from ._transports import transport as transport


# This, _AMO_NAMES and _live_teams have the names that the tests of AMD's binding import.
def _import_amo_symbols() -> list[str]:
    """Export the extension's atomics from the package, and return their names."""
    atomics = {name: value for name, value in vars(_core).items() if "_atomic_" in name}
    globals().update(atomics)
    return list(atomics)


_AMO_NAMES = tuple(sorted(_import_amo_symbols()))

# Hidden from type checkers, which would take it to define every name.
if not TYPE_CHECKING:
    __all__ = sorted(
        name for name in globals() if name[0] != "_" and name not in ("Any", "TYPE_CHECKING")
    )

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            from importlib.metadata import version  # slow to import

            return version(__name__)
        if name == "__rocshmem_version__":
            return _gpu.library_version()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

else:
    __version__: str
    __rocshmem_version__: str | None
