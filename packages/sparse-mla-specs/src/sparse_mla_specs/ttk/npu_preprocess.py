"""The `npu_preprocess` hooks: they run the metadata operator before the main one."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.kernels.vendor import vendor_metadata
from sparse_mla_specs.spec.signature import aclnn_name
from sparse_mla_specs.ttk.arguments import split_aclnn, split_torch


def npu_preprocess(q: Any, **keywords: Any) -> dict[str, Tensor] | None:
    arguments, _ = split_torch(q, keywords)
    return _provide_metadata(arguments, "metadata", arguments["q"].device)


def aclnn_npu_preprocess(*positional: Any, **keywords: Any) -> dict[str, Tensor] | None:
    """Its tensors are on the host, so the lengths go to the card and the result comes back."""
    arguments, _ = split_aclnn(positional, keywords)
    device = torch.device("npu") if hasattr(torch, "npu") else arguments["q"].device
    return _provide_metadata(arguments, aclnn_name("metadata"), device)


def _provide_metadata(
    arguments: dict[str, Any], parameter: str, device: torch.device
) -> dict[str, Tensor] | None:
    slot = arguments.pop("metadata", None)
    if slot is not None and slot.cpu().any():
        return None  # The case brings its own schedule.
    metadata = vendor_metadata(arguments, device)
    if slot is None:
        return {parameter: metadata}
    require(
        slot.shape == metadata.shape,
        "metadata",
        f"the case gives it shape {tuple(slot.shape)}, but this device's has "
        f"{tuple(metadata.shape)}; write that, or (-1,)",
    )
    slot.copy_(metadata)
    return None
