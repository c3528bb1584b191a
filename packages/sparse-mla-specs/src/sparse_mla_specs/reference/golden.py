"""The reference implementation of SparseFlashMla."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.reference.softmax import ROWS_PER_RUN, MixedTileSoftmax, Softmax, query_groups
from sparse_mla_specs.reference.threads import share_out
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.geometry import Ints
from sparse_mla_specs.spec.selection import select_keys
from sparse_mla_specs.spec.signature import HEAD_DIM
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
    mixed_tiles: bool = False,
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
        mixed_tiles: in HCA, fill the ori tile with cmp keys, as A2 and A3 do.

    Raises:
        ArgumentError: naming the argument and the rule that it breaks.
    """
    call = Call(
        q=q,
        ori_kv=ori_kv,
        cmp_kv=cmp_kv,
        ori_sparse_indices=ori_sparse_indices,
        cmp_sparse_indices=cmp_sparse_indices,
        ori_block_table=ori_block_table,
        cmp_block_table=cmp_block_table,
        cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_ori_kv=cu_seqlens_ori_kv,
        cu_seqlens_cmp_kv=cu_seqlens_cmp_kv,
        seqused_q=seqused_q,
        seqused_ori_kv=seqused_ori_kv,
        seqused_cmp_kv=seqused_cmp_kv,
        cmp_residual_kv=cmp_residual_kv,
        ori_topk_length=ori_topk_length,
        cmp_topk_length=cmp_topk_length,
        sinks=sinks,
        metadata=metadata,
        softmax_scale=softmax_scale,
        cmp_ratio=cmp_ratio,
        ori_mask_mode=ori_mask_mode,
        cmp_mask_mode=cmp_mask_mode,
        ori_win_left=ori_win_left,
        ori_win_right=ori_win_right,
        layout_q=layout_q,
        layout_kv=layout_kv,
        topk_value_mode=topk_value_mode,
        return_softmax_lse=return_softmax_lse,
    )
    known = rounding in ("kernel", "exact")
    require(known, "rounding", f"must be 'kernel' or 'exact', got {rounding!r}")
    check_integer("tile_size", tile_size, 1, MAX_TILE_SIZE)
    require(not mixed_tiles or tile_size == 512, "mixed_tiles", "needs a tile_size of 512")
    geometry, pools = select_keys(call, lenient_indices)

    exact = rounding == "exact"
    tokens = q.shape[:-2].numel()
    out = _empty((tokens, call.heads, HEAD_DIM), torch.float64 if exact else q.dtype)
    lse = q.new_zeros((tokens, call.heads), dtype=torch.float64 if exact else torch.float32)
    out[torch.from_numpy(np.setdiff1d(np.arange(tokens), geometry.token))] = 0

    kind = MixedTileSoftmax if mixed_tiles and call.mode == "HCA" else Softmax

    def attend(runs: Iterator[Ints]) -> None:
        softmax = kind(call, pools, None if exact else tile_size)
        for run in runs:
            for queries, group_out, group_lse in softmax.attend_run(run):
                first = int(geometry.token[queries[0]])
                out[first : first + len(queries)] = group_out
                lse[first : first + len(queries)] = group_lse

    share_out(query_groups(pools, call.heads, ROWS_PER_RUN), attend)
    return out.view(q.shape), lse.view(call.lse_shape) if return_softmax_lse else lse.new_zeros(())


def _empty(shape: tuple[int, int, int], dtype: torch.dtype) -> Tensor:
    """From NumPy, which asks for huge pages: faults on small ones slow a long prefill."""
    return torch.from_numpy(np.empty(shape, f"i{dtype.itemsize}")).view(dtype)
