"""The reference implementation of SparseFlashMla."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.reference.softmax import Softmax, query_groups
from sparse_mla_specs.reference.threads import share_out
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.geometry import Ints
from sparse_mla_specs.spec.selection import select_keys
from sparse_mla_specs.spec.signature import HEAD_DIM, PARAMETERS
from sparse_mla_specs.spec.validation import check_integer

MAX_TILE_SIZE = 8192


def sparse_flash_mla(
    q: Tensor,
    *,
    ori_kv: Tensor | None = None,
    cmp_kv: Tensor | None = None,
    ori_sparse_indices: Tensor | None = None,
    cmp_sparse_indices: Tensor | None = None,
    ori_block_table: Tensor | None = None,
    cmp_block_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_ori_kv: Tensor | None = None,
    cu_seqlens_cmp_kv: Tensor | None = None,
    seqused_q: Tensor | None = None,
    seqused_ori_kv: Tensor | None = None,
    seqused_cmp_kv: Tensor | None = None,
    cmp_residual_kv: Tensor | None = None,
    ori_topk_length: Tensor | None = None,
    cmp_topk_length: Tensor | None = None,
    sinks: Tensor | None = None,
    metadata: Tensor | None = None,
    softmax_scale: float = 1.0,
    cmp_ratio: int = 1,
    ori_mask_mode: int = 0,
    cmp_mask_mode: int = 0,
    ori_win_left: int = -1,
    ori_win_right: int = -1,
    layout_q: str = "BSND",
    layout_kv: str = "BSND",
    topk_value_mode: int = 1,
    return_softmax_lse: bool = False,
    rounding: Literal["kernel", "exact"] = "kernel",
    tile_size: int = 128,
    lenient_indices: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return `(attn_out, softmax_lse)` for the operator's own arguments, as CPU tensors.

    `metadata` does not enter the result and may be left out. Without `return_softmax_lse` the
    second output is a 0-d tensor, as the operator's is.

    Args:
        rounding: "kernel" keeps float32 sums, rounds each tile's weights to q's dtype, and
            returns the operator's dtypes. "exact" computes and returns float64.
        tile_size: keys in a tile, for "kernel": 128 on Ascend 950, 512 on Atlas A2 and A3.
        lenient_indices: accept lists with holes or with entries outside the sequence. A list
            then ends at its first -1, and entries outside are dropped.

    Raises:
        ArgumentError: naming the argument and the rule that it breaks.
    """
    given = locals()
    call = Call(**{name: given[name] for name in PARAMETERS})
    known = rounding in ("kernel", "exact")
    require(known, "rounding", f"must be 'kernel' or 'exact', got {rounding!r}")
    check_integer("tile_size", tile_size, 1, MAX_TILE_SIZE)
    geometry, pools = select_keys(call, lenient_indices)

    exact = rounding == "exact"
    tokens = q.shape[:-2].numel()
    out = _empty((tokens, call.heads, HEAD_DIM), torch.float64 if exact else q.dtype)
    lse = q.new_zeros((tokens, call.heads), dtype=torch.float64 if exact else torch.float32)
    out[torch.from_numpy(np.setdiff1d(np.arange(tokens), geometry.token))] = 0

    def attend(groups: Iterator[Ints]) -> None:
        softmax = Softmax(call, pools, None if exact else tile_size)
        for queries in groups:
            rows = torch.from_numpy(geometry.token[queries])
            group_out, group_lse = softmax.attend(queries)
            out.index_copy_(0, rows, group_out.to(out.dtype))
            lse.index_copy_(0, rows, group_lse)

    share_out(query_groups(pools, call.heads), attend)
    return out.view(q.shape), lse.view(call.lse_shape) if return_softmax_lse else lse.new_zeros(())


def _empty(shape: tuple[int, int, int], dtype: torch.dtype) -> Tensor:
    """From NumPy, which asks for huge pages: faults on small ones slow a long prefill."""
    return torch.from_numpy(np.empty(shape, f"i{dtype.itemsize}")).view(dtype)
