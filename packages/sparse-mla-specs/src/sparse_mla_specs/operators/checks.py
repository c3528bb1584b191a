"""The checks of types and shapes that all operators make."""

from __future__ import annotations

import torch
from torch import Tensor

from sparse_mla_specs.errors import DtypeError, require
from sparse_mla_specs.spec.validation import check_shape


def check_tensor(
    name: str, tensor: object, dtypes: tuple[torch.dtype, ...], *axes: int | str
) -> None:
    """An axis given as a word may have any size."""
    require(tensor is not None, name, "is required")
    require(isinstance(tensor, Tensor), name, f"must be a tensor, got {type(tensor).__name__}")
    assert isinstance(tensor, Tensor)
    require(tensor.is_cpu, name, f"must be on the CPU, but is on {tensor.device}")
    require(tensor.numel(), name, f"must have no empty axis, got {tuple(tensor.shape)}")
    if tensor.dtype not in dtypes:
        raise DtypeError(name, f"must be {' or '.join(map(str, dtypes))}, got {tensor.dtype}")
    check_shape(name, tensor, *axes)


def wrong_form(name: str, output: object, shape: tuple[int, ...], dtype: torch.dtype) -> str | None:
    if not isinstance(output, Tensor):
        return f"{name} is a {type(output).__name__}, not a tensor"
    if (output.shape, output.dtype) != (shape, dtype):
        return f"{name} is {output.dtype} {tuple(output.shape)} instead of {dtype} {shape}"
    return None
