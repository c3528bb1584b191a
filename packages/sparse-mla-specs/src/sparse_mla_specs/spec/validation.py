"""The operator's rules for types, shapes and attributes.

No tensor's contents are read here, so the rules also apply to meta tensors. Contents are checked
where they are interpreted: lengths in `geometry`, page ids and indices in `selection`.
"""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.errors import DtypeError, require
from sparse_mla_specs.spec.call import Call, MetadataCall, Pool
from sparse_mla_specs.spec.signature import (
    CAUSAL,
    HEAD_DIM,
    LAYOUT_PAIRS,
    NO_MASK,
    PAGED,
    TENSORS,
    WINDOW,
)

MAX_HEADS = 128
MAX_PAGE_SIZE = 1024
INT32_MAX = 2**31 - 1

_INTEGER_RANGES = {
    "cmp_ratio": (1, 128),
    "ori_win_left": (-1, 2**63 - 1),
    "ori_win_right": (-1, 2**63 - 1),
}
_MASKS = {"ori_mask_mode": (NO_MASK, CAUSAL, WINDOW), "cmp_mask_mode": (NO_MASK, CAUSAL)}
_KV_AXES = {"BSND": ("S",), "TND": ("T",), PAGED: ("pages", "page_size")}


def check_structure(call: Call) -> None:
    """Raise ArgumentError unless the call is one that some chip's operator could take."""
    check_masks_and_layouts(call)
    _check_scalars(call)
    _check_dtypes(call)
    _check_queries(call)
    _check_mode(call)
    for pool in call.pools:
        _check_storage(call, pool)
        _check_list(call, pool)


def check_on_host(call: Call) -> None:
    for name in TENSORS:
        tensor = getattr(call, name)
        if tensor is not None and name != "metadata":
            require(tensor.is_cpu, name, f"must be on the CPU, but is on {tensor.device}")


def check_integer(name: str, value: object, low: int, high: int) -> None:
    holds = isinstance(value, Integral) and not isinstance(value, bool)
    require(holds, name, f"must be an integer, got {value!r}")
    assert isinstance(value, Integral)
    allowed = f"at least {low}" if high >= INT32_MAX and value < low else f"in [{low}, {high}]"
    require(low <= int(value) <= high, name, f"must be {allowed}, got {value}")


def check_masks_and_layouts(call: Call | MetadataCall) -> None:
    """Check the attributes that the main and the metadata operator share."""
    for name, (low, high) in _INTEGER_RANGES.items():
        check_integer(name, getattr(call, name), low, high)
    for name, masks in _MASKS.items():
        mask = getattr(call, name)
        holds = isinstance(mask, Integral) and mask in masks
        require(holds, name, f"must be one of {masks}, got {mask!r}")
    layout_q = call.layout_q
    require(layout_q in ("BSND", "TND"), "layout_q", f"must be 'BSND' or 'TND', got {layout_q!r}")
    require(
        (layout_q, call.layout_kv) in LAYOUT_PAIRS,
        "layout_kv",
        f"must be {layout_q!r}, as layout_q is, or {PAGED!r}; got {call.layout_kv!r}",
    )


def _check_scalars(call: Call) -> None:
    scale: Any = call.softmax_scale
    is_number = isinstance(scale, Real)
    finite = is_number and abs(scale) < 3.4e38
    require(finite, "softmax_scale", f"must be a finite float32 number, got {scale!r}")
    check_integer("topk_value_mode", call.topk_value_mode, 1, 2)
    flag = call.return_softmax_lse
    require(flag in (True, False), "return_softmax_lse", f"must be True or False, got {flag!r}")


def _check_dtypes(call: Call) -> None:
    require(call.q is not None, "q", "is required")
    for name in TENSORS:
        tensor = getattr(call, name)
        if tensor is None:
            continue
        kind = type(tensor).__name__
        require(isinstance(tensor, Tensor), name, f"must be a torch.Tensor, got {kind}")
        require(tensor.numel(), name, f"must have no empty axis, got {tuple(tensor.shape)}")
        if name == "q":
            if tensor.dtype not in (torch.float16, torch.bfloat16):
                raise DtypeError(name, f"must be float16 or bfloat16, got {tensor.dtype}")
            continue
        others = {"ori_kv": call.q.dtype, "cmp_kv": call.q.dtype, "sinks": torch.float32}
        wanted = others.get(name, torch.int32)
        if tensor.dtype != wanted:
            raise DtypeError(name, f"must be {wanted}, got {tensor.dtype}")


def check_shape(name: str, tensor: Tensor | None, *axes: int | str) -> None:
    """An axis given as a word may have any size."""
    if tensor is None:
        return
    holds = tensor.ndim == len(axes) and all(
        isinstance(axis, str) or axis == size for axis, size in zip(axes, tensor.shape, strict=True)
    )
    wanted = f"{axes[0]}," if len(axes) == 1 else ", ".join(map(str, axes))
    require(holds, name, f"must have shape ({wanted}), got {tuple(tensor.shape)}")


def _check_present_only_when(name: str, tensor: Tensor | None, needed: bool, when: str) -> None:
    require(tensor is not None or not needed, name, f"is required when {when}")
    require(tensor is None or needed, name, f"is allowed only when {when}")


def _check_queries(call: Call) -> None:
    packed = call.layout_q == "TND"
    check_shape("q", call.q, *(("T",) if packed else ("B", "S")), "N", HEAD_DIM)
    require(call.heads <= MAX_HEADS, "q", f"must have 1 to {MAX_HEADS} heads, got {call.heads}")
    _check_present_only_when("cu_seqlens_q", call.cu_seqlens_q, packed, "layout_q is 'TND'")
    check_shape("cu_seqlens_q", call.cu_seqlens_q, "B + 1")
    require(call.batch, "cu_seqlens_q", "must have B + 1 entries, for at least one sequence")
    check_shape("seqused_q", call.seqused_q, call.batch)
    check_shape("sinks", call.sinks, call.heads)


def _check_mode(call: Call) -> None:
    require(call.ori_kv is not None, "ori_kv", "is required")
    if call.cmp_kv is None:
        for name in TENSORS:
            require("cmp" not in name or getattr(call, name) is None, name, "needs cmp_kv")
        require(call.cmp_ratio == 1, "cmp_ratio", "must be 1 without cmp_kv")
        require(call.cmp_mask_mode == NO_MASK, "cmp_mask_mode", "must be 0 without cmp_kv")
    require(call.mode, "cmp_sparse_indices", "is required with both ori_sparse_indices and cmp_kv")
    if call.cmp_mask_mode == CAUSAL and call.cmp_ratio != 1:
        rule = "is required when cmp_mask_mode is 3 and cmp_ratio is not 1"
        require(call.cmp_residual_kv is not None, "cmp_residual_kv", rule)
    check_shape("cmp_residual_kv", call.cmp_residual_kv, call.batch)


def _check_storage(call: Call, pool: Pool) -> None:
    kv, table = f"{pool.name}_kv", f"{pool.name}_block_table"
    batch_axis = (call.batch,) if call.layout_kv == "BSND" else ()
    check_shape(kv, pool.kv, *batch_axis, *_KV_AXES[call.layout_kv], 1, HEAD_DIM)
    packed = call.layout_kv == "TND"
    _check_present_only_when(f"cu_seqlens_{kv}", pool.cu_seqlens, packed, "layout_kv is 'TND'")
    check_shape(f"cu_seqlens_{kv}", pool.cu_seqlens, call.batch + 1)
    check_shape(f"seqused_{kv}", pool.seqused, call.batch)
    if not pool.physical:
        _check_present_only_when(table, pool.table, call.paged, f"layout_kv is {PAGED!r}")
    check_shape(table, pool.table, call.batch, "max_pages")
    if not call.paged:
        return
    size = pool.kv.shape[1]
    require(size <= MAX_PAGE_SIZE, kv, f"page size must be 1 to {MAX_PAGE_SIZE}, got {size}")
    lists_suffice = call.ori_sparse_indices is not None and pool.mask == NO_MASK
    rule = "is required with paging, except in the ori-list modes under mask 0"
    require(pool.seqused is not None or lists_suffice, f"seqused_{kv}", rule)


def _check_list(call: Call, pool: Pool) -> None:
    indices, length = f"{pool.name}_sparse_indices", f"{pool.name}_topk_length"
    tokens = call.q.shape[:-2]
    check_shape(indices, pool.indices, *tokens, 1, "K")
    check_shape(length, pool.topk_length, *tokens, 1)
    if pool.indices is None:
        require(pool.topk_length is None, length, f"needs {indices}")
    elif pool.mask == NO_MASK:
        require(pool.topk_length is not None, length, f"is required with {indices} under mask 0")
