"""The `golden` hooks. They use their arguments alone, so stored inputs can be replayed."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from sparse_mla_specs.reference.golden import sparse_flash_mla
from sparse_mla_specs.ttk.arguments import split_aclnn, split_torch, tile_size


def golden(q: Any, **keywords: Any) -> list[Tensor | None]:
    return _outputs(*split_torch(q, keywords))


def aclnn_golden(*positional: Any, **keywords: Any) -> list[Tensor | None]:
    return _outputs(*split_aclnn(positional, keywords))


def _outputs(arguments: dict[str, Any], extras: dict[str, Any]) -> list[Tensor | None]:
    arguments.pop("metadata", None)
    out, lse = sparse_flash_mla(
        **arguments,
        tile_size=tile_size(extras),
        lenient_indices=extras.get("lenient_indices", False),
    )
    # TTK does not compare an output whose golden is None.
    return [out, lse if arguments.get("return_softmax_lse") else None]
