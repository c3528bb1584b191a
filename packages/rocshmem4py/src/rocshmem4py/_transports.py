"""Which transport a job gets, and the library behind each."""

import functools
import math
import os
from pathlib import Path

from . import _core
from ._launch import current_launch
from ._settings import heap_bytes, init_timeout, requested_transport

_GPU_DRIVER = Path("/dev/kfd")
# Holds the rocshmem transport's staging area, and keeps the heap a multiple of a large page.
_RESERVED_BYTES = 2 << 20

NOT_BUILT = (
    "rocshmem4py was built without the rocshmem transport: reinstall it where rocSHMEM 3.5 or "
    "newer is installed, with ROCSHMEM_HOME or CMAKE_PREFIX_PATH naming it"
)

_running = ""


def library_path(name: str) -> Path:
    return Path(_core.__file__).with_name(f"lib{name}_transport.so")


@functools.cache
def plugin(name: str) -> _core._Plugin:
    """Loads on first use, because rocSHMEM can end a process that has no GPU as it loads."""
    path = library_path(name)
    if not path.exists():
        raise _core.RocshmemError(NOT_BUILT if name == "rocshmem" else f"{path} is missing")
    if name == "rocshmem":
        # It reads these as it loads, ignores a unit, and gives its peers only 5 s to arrive.
        os.environ["ROCSHMEM_HEAP_SIZE"] = str(heap_bytes() + _RESERVED_BYTES)
        os.environ.setdefault("ROCSHMEM_BOOTSTRAP_TIMEOUT", str(math.ceil(init_timeout())))
    return _core._load_plugin(os.fspath(path))


def load_library(name: str) -> None:
    """Before the PEs meet, so that a slow load on one does not use up the others' time."""
    plugin(name)


def choose(on_one_node: bool) -> str:
    requested = requested_transport()
    if requested != "auto":
        return requested
    if _GPU_DRIVER.exists():
        if library_path("rocshmem").exists():
            return "rocshmem"
        raise _core.RocshmemError(
            f"this node has an AMD GPU, but {NOT_BUILT}. To use host memory, set "
            "ROCSHMEM4PY_TRANSPORT to shm or mpi"
        )
    return "shm" if on_one_node else "mpi"


def note_running(name: str) -> None:
    global _running
    _running = name


def transport() -> str:
    """The transport of the running job, or else the one that rocshmem_init would take."""
    return _running if _core._is_running() else choose(current_launch().on_one_node)
