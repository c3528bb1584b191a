"""Users' rows as a vendor library, where torch_npu and its extensions look for custom operators."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path

from acl_sim.errors import SimulatorError
from acl_sim.toolkit.cache import cached, digest
from acl_sim.toolkit.compiler import compile_library
from acl_sim.toolkit.libraries import BRIDGE, RUNTIME

FILES_VARIABLE = "ACL_SIM_OPERATORS"


def with_users_operators(environment: Mapping[str, str], home: Path) -> Mapping[str, str]:
    is_wanted = environment.get(FILES_VARIABLE) or entry_points(group="acl_sim.operators")
    if not is_wanted or not (home / "lib64" / BRIDGE).exists():
        return environment
    source = _source_from_child(environment)

    def fill(folder: Path) -> None:
        library = folder / "op_api" / "lib" / "libcust_opapi.so"
        library.parent.mkdir(parents=True)
        needed = [str(home / "lib64" / name) for name in (BRIDGE, RUNTIME)]
        compile_library(library, f'#include "bridge/row.h"\n{source}', needed, "c")

    vendor = cached("operators", digest(home.name, source), fill)
    folders = {"ASCEND_CUSTOM_OPP_PATH": vendor, "LD_LIBRARY_PATH": vendor / "op_api" / "lib"}
    paths = {
        name: os.pathsep.join(filter(None, [str(folder), environment.get(name)]))
        for name, folder in folders.items()
    }
    return {**environment, **paths}


def _source_from_child(environment: Mapping[str, str]) -> str:
    """The files may import torch, which must not happen in the caller."""
    done = subprocess.run(
        [sys.executable, "-m", __name__],
        env={**environment, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode or not done.stdout:
        raise SimulatorError(f"cannot add the operators of {done.stderr.strip()}")
    return done.stdout


def _print_source() -> None:
    from acl_sim.operators.row.user import users_operators
    from acl_sim.toolkit.generated import operator_functions

    try:
        with contextlib.redirect_stdout(sys.stderr):
            operators = users_operators(os.environ.get(FILES_VARIABLE, ""))
    except SimulatorError as error:
        sys.exit(str(error))
    print(operator_functions(operators.values()))


if __name__ == "__main__":
    _print_source()
