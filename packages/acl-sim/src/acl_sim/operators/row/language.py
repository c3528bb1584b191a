"""The names that bodies and rules are written with. The table must load without torch."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any

from acl_sim.operators.row import sim

__all__ = ["DType", "Scalar", "Tensor", "aten", "sim", "torch"]


class _FromTorch:
    def __init__(self, *path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return functools.reduce(getattr, (*self._path, name), importlib.import_module("torch"))


if TYPE_CHECKING:
    import torch
    from torch import Tensor
else:
    torch, Tensor = _FromTorch(), Any

Scalar = Any
DType = Any
aten: Any = _FromTorch("ops", "aten")
