"""Finds an operator in the namespaces that the servers' packages fill."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from accel_testkit import CannotRun
from sparse_mla_specs.kernels.vendor import PACKAGE, import_vendor_package


def _import_vllm_ascend() -> None:
    # It declines on a 950, where its models import the extension themselves.
    if not importlib.import_module("vllm_ascend.utils").enable_custom_op():
        importlib.import_module("vllm_ascend.vllm_ascend_C")


# For each namespace of `torch.ops`: the package that fills it, and how to load that.
_PROVIDERS: dict[str, tuple[str, Callable[[], object]]] = {
    PACKAGE: (PACKAGE, import_vendor_package),
    "_C_ascend": ("vllm_ascend", _import_vllm_ascend),
    "custom": ("custom_ops", lambda: importlib.import_module("custom_ops")),
    "npu": ("sgl_kernel_npu", lambda: importlib.import_module("sgl_kernel_npu")),
}


class Found(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"torch.ops.{self.namespace}.{self.name}"

    def function(self, suffix: str = "") -> Any:
        return getattr(getattr(torch.ops, self.namespace), self.name + suffix, None)

    def schedule(self, keywords: Mapping[str, Any], device: torch.device) -> Tensor:
        """Run the metadata operator that lies beside it."""
        moved = {
            name: value.to(device) if isinstance(value, Tensor) else value
            for name, value in keywords.items()
        }
        metadata: Tensor = self.function("_metadata")(**moved)
        return metadata


def find_operators(homes: Sequence[str], needs_metadata: bool) -> list[Found]:
    """Return the homes, such as "custom.compressor", that this node has."""
    present = []
    for home in homes:
        found = Found(*home.split("."))
        if found.function() is None:
            _load_provider(found.namespace)
        if found.function() and (found.function("_metadata") or not needs_metadata):
            present.append(found)
    return present


@functools.cache
def _load_provider(namespace: str) -> None:
    """A package that is absent has no operators. One that is broken may not pass for absent."""
    package, load = _PROVIDERS[namespace]
    try:
        load()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and str(error.name).split(".")[0] == package:
            return
        raise CannotRun(
            f"{package} is installed, but its operators do not load: "
            f"{type(error).__name__}: {error}"
        ) from error
