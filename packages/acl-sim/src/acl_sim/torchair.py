"""Says why TorchAir cannot load. The loader would only name a library that CANN has."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import ModuleType

EXTENSIONS = ("_torchair", "_abi_compat_ge_apis", "_npu_graph_executor", "_npu_utils")


class Refuser:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        package, _, module = name.rpartition(".")
        if module in EXTENSIONS and package.endswith("torchair.core"):
            raise ImportError(
                "acl-sim: TorchAir needs CANN's graph engine, which is not modelled; "
                "the backends inductor, npugraph_ex and npugraphs work",
                name=name,
            )


def install() -> None:
    if not any(isinstance(finder, Refuser) for finder in sys.meta_path):
        sys.meta_path.insert(0, Refuser())
