"""A folder shaped like a CANN installation, compiled on first use for the torch that is present."""

from __future__ import annotations

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from acl_sim.toolkit import libraries
from acl_sim.toolkit.cache import cached, digest
from acl_sim.toolkit.installed import Stack, find_stack

PACKAGE = Path(__file__).parent.parent
# torch_npu refuses an ASCEND_HOME_PATH that lacks one of these.
FOLDERS = ("lib64", "runtime", "compiler", "opp")
PYTHON_FOLDER = "python/site-packages"
PYTHON_MODULES = {"acl.py": "pyacl.py", "fla_npu.py": "ascendc_kernels.py"}


def build_toolkit() -> Path:
    """Without torch_npu it holds the runtime alone, which serves C programs."""
    stack = find_stack()
    sources = [PACKAGE / "native", PACKAGE / "operators", PACKAGE / "toolkit"]
    key = digest(*sources, stack.identity if stack else "")
    return cached("toolkit", key, lambda home: _assemble(home, stack))


def _assemble(home: Path, stack: Stack | None) -> None:
    for name in FOLDERS:
        (home / name).mkdir()
    (home / PYTHON_FOLDER).mkdir(parents=True)
    for name, source in PYTHON_MODULES.items():
        shutil.copy(PACKAGE / "toolkit" / source, home / PYTHON_FOLDER / name)
    with ThreadPoolExecutor() as pool:
        parts = [pool.submit(libraries.runtime)]
        if stack:
            parts += [pool.submit(libraries.bridge, stack), pool.submit(libraries.atb)]
        for part in parts:
            libraries.install(part.result(), home / "lib64")
    if stack:
        libraries.write_operators(stack, home / "lib64")
        libraries.write_unmodelled(stack, home / "lib64")
