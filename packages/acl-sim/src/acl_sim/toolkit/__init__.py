"""A folder shaped like a CANN installation, compiled on first use for the torch that is present."""

from __future__ import annotations

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from acl_sim.cann import DEFAULT_CANN
from acl_sim.toolkit import libraries
from acl_sim.toolkit.cache import cached, digest
from acl_sim.toolkit.installed import Stack, find_stack
from acl_sim.toolkit.release import make_release

PACKAGE = Path(__file__).parent.parent
# torch_npu refuses an ASCEND_HOME_PATH that lacks one of these.
FOLDERS = ("lib64", "runtime", "compiler", "opp")
PYTHON_FOLDER = "python/site-packages"
PYTHON_MODULES = {"acl.py": "pyacl.py", "fla_npu.py": "ascendc_kernels.py"}


def build_toolkit(cann: str = DEFAULT_CANN) -> Path:
    """Without torch_npu it holds the runtime alone, which serves C programs."""
    stack = find_stack()
    sources = [PACKAGE / "native", PACKAGE / "operators", PACKAGE / "toolkit", PACKAGE / "cann.py"]
    key = digest(*sources, stack.identity if stack else "")

    def fill(home: Path) -> None:
        common = cached("toolkit", key, lambda folder: _assemble(folder, stack))
        shutil.copytree(common, home, dirs_exist_ok=True)
        make_release(home, cann)

    return cached("cann", digest(key, cann), fill)


def watcher_variables() -> dict[str, str]:
    """With these the runtime also watches torch_npu's allocator."""
    stack = find_stack()
    return {"ACL_SIM_WATCHER": str(libraries.watcher(stack))} if stack else {}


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
