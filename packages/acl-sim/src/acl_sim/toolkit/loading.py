"""Loading the toolkit into a process that started without it on LD_LIBRARY_PATH."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from acl_sim.errors import SimulatorError
from acl_sim.toolkit.installed import find_stack
from acl_sim.toolkit.libraries import ATB, BRIDGE, COMPILED_OPERATORS, RUNTIME


def is_runtime_loaded() -> bool:
    try:
        ctypes.CDLL(RUNTIME, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def load_libraries(folder: Path) -> None:
    """The loader then finds each by its name. Those that others link come first."""
    if stack := find_stack():
        ctypes.CDLL(str(stack.torch / "lib" / "libtorch_global_deps.so"), os.RTLD_GLOBAL)
        ctypes.CDLL(str(stack.torch / "lib" / "libtorch_cpu.so"))
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype = ctypes.c_void_p
    linked = [folder / name for name in (RUNTIME, BRIDGE, ATB, COMPILED_OPERATORS)]
    for library in filter(Path.exists, [*linked, *sorted(folder.glob("*.so"))]):
        # CDLL binds at once, but the first few find some symbols only in the later ones.
        if not dlopen(os.fsencode(library), os.RTLD_LAZY):
            raise SimulatorError(f"cannot load {library}: start the program with `acl-sim run`")
