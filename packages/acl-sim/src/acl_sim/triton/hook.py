"""Steps in when a simulated process imports Triton. `acl_sim_triton.pth` installs it."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from acl_sim import torchair

# Once the first module is loaded, `install(module)` of the second is called.
ADAPTERS = {
    "triton": "acl_sim.triton.backend",
    "torch_npu._inductor.lowering": "acl_sim.triton.fallbacks",
    "torch_npu._inductor.npu_triton_heuristics": "acl_sim.triton.tiling",  # up to 2.12.0
    "torch_npu._inductor.runtime.triton_heuristics": "acl_sim.triton.tiling",
}
# The interpreter's internals change with every release.
TRITON_ASCEND = "3.2.0"


class Finder:
    """Finds nothing by itself: it extends the loader that the other finders choose."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ADAPTERS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is None or spec.loader is None or not _triton_is_supported():
            return spec
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            importlib.import_module(ADAPTERS[name]).install(module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def _triton_is_supported() -> bool:
    # Not at the top: every simulated process pays for this module's imports.
    import warnings
    from importlib import metadata

    versions = [each.version for each in metadata.distributions(name="triton-ascend")]
    if versions[:1] == [TRITON_ASCEND] and importlib.util.find_spec("ml_dtypes"):
        return True
    warnings.warn(
        f"acl-sim cannot run Triton kernels without triton-ascend {TRITON_ASCEND} and ml_dtypes: "
        "install its `triton` extra",
        stacklevel=1,
    )
    return False


def install() -> None:
    torchair.install()
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
