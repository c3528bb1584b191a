"""The `golden` hooks. They use their arguments alone, so stored inputs can be replayed."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.reference.golden import sparse_flash_mla
from sparse_mla_specs.ttk.arguments import split_aclnn, split_torch, tile_size


def golden(q: Any, **keywords: Any) -> list[Tensor | None]:
    return _outputs(*split_torch(q, keywords))


def aclnn_golden(*positional: Any, **keywords: Any) -> list[Tensor | None]:
    return _outputs(*split_aclnn(positional, keywords))


def _outputs(arguments: dict[str, Any], extras: dict[str, Any]) -> list[Tensor | None]:
    arguments.pop("metadata", None)
    if arguments["q"].dtype in (torch.float32, torch.float64):
        return _promoted_outputs(arguments, extras)
    out, lse = sparse_flash_mla(
        **arguments,
        tile_size=tile_size(extras),
        lenient_indices=extras.get("lenient_indices", False),
    )
    # TTK does not compare an output whose golden is None.
    return [out, lse if arguments.get("return_softmax_lse") else None]


def _promoted_outputs(arguments: dict[str, Any], extras: dict[str, Any]) -> list[Tensor | None]:
    """Under `mix_tolerance` TTK widens the inputs, and wants a golden that is not rounded."""
    floats: dict[str, Tensor] = {
        name: arguments[name] for name in ("q", "ori_kv", "cmp_kv") if name in arguments
    }
    was_bfloat16 = all(
        torch.allclose(wide.bfloat16().to(wide.dtype), wide, rtol=0, atol=0, equal_nan=True)
        for wide in floats.values()
    )
    dtype = torch.bfloat16 if was_bfloat16 else torch.float16
    narrow: dict[str, Any] = {name: wide.to(dtype) for name, wide in floats.items()}
    if "sinks" in arguments:
        narrow["sinks"] = arguments["sinks"].float()
    lenient = extras.get("lenient_indices", False)
    out, lse = sparse_flash_mla(**arguments | narrow, rounding="exact", lenient_indices=lenient)
    return [out.to(floats["q"].dtype), lse.float() if arguments.get("return_softmax_lse") else None]
