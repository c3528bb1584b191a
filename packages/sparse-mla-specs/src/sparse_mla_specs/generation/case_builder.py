"""Derives a case's tensors from its mode and sequence lengths."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch

from sparse_mla_specs.errors import ArgumentError, require
from sparse_mla_specs.generation.case import Case, TensorSpec
from sparse_mla_specs.generation.inputs import POISON, Recipe
from sparse_mla_specs.spec.signature import (
    ATTRIBUTES,
    CAUSAL,
    HEAD_DIM,
    MODES,
    NO_MASK,
    PAGED,
    POOLS,
    WINDOW,
)
from sparse_mla_specs.spec.validation import INT32_MAX, MAX_PAGE_SIZE, check_integer

_SPARE_PAGES = 2


def make_case(
    name: str,
    mode: str,
    q_lengths: Sequence[int],
    kv_lengths: Sequence[int],
    *,
    heads: int = 64,
    dtype: torch.dtype = torch.bfloat16,
    ori_topk: int = 128,
    cmp_topk: int = 512,
    cmp_lengths: Sequence[int] | None = None,
    page_sizes: tuple[int, int] = (128, 128),
    page_gap: float = 0,
    padding: int = 0,
    omit: Sequence[str] = (),
    values: Mapping[str, Any] | None = None,
    ranges: Mapping[str, Sequence[float]] | None = None,
    poison: float | None = POISON,
    unused_rows: tuple[int, int] | None = None,
    **attributes: Any,
) -> Case:
    """Describe a call with one query length and one ori length for each sequence.

    `attributes` are the operator's. They default to what the chips take in the mode: TND
    queries, paged KV, a window of 128 keys, ratio 4 for a cmp list and 128 for HCA; with the
    scale 1/sqrt(512) and the LSE on. Ori lists default to mask 0, with the window that
    Ascend 950 demands; `Case.for_chip` gives another chip's.

    Args:
        mode: "SWA", "HCA", "CSA", "ORI_SPARSE" or "ORI_CMP_SPARSE".
        cmp_lengths: by default each ori length over the ratio.
        page_sizes: of the ori and the cmp pool.
        page_gap: unused rows between pages, which makes the pools strided.
        unused_rows: rows that come before those in use, in the paged ori and cmp pool. With this
            option only the rows that queries read are written, and cost memory. They must be few.
        padding: unused rows after each unpaged sequence.
        omit: optional tensors to leave out.
        values: the contents of tensors, by name.
        ranges: (low, high) for q, ori_kv, cmp_kv or sinks.
        poison: what unused rows hold.
    """
    require(mode in MODES, "mode", f"must be one of {', '.join(MODES)}, got {mode!r}")
    if unknown := attributes.keys() - set(ATTRIBUTES):
        rule = "is neither an option nor one of the operator's attributes"
        raise ArgumentError(min(unknown), rule)
    ori_list, has_cmp, cmp_list = MODES[mode]
    attributes = _default_attributes(mode, attributes) | attributes
    ratio = attributes["cmp_ratio"]
    check_integer("cmp_ratio", ratio, 1, 128)
    for size in page_sizes:
        check_integer("page_sizes", size, 1, MAX_PAGE_SIZE)
    if cmp_lengths is None:
        cmp_lengths = [length // ratio for length in kv_lengths]
    require(len(q_lengths), "q_lengths", "must have an entry for each sequence")
    given = {"q_lengths": q_lengths, "kv_lengths": kv_lengths, "cmp_lengths": cmp_lengths}
    for argument, lengths in given.items():
        require(len(lengths) == len(q_lengths), argument, "must be as long as q_lengths")
        for length in lengths:
            check_integer(argument, length, 0, INT32_MAX)

    shapes = _Shapes(dtype, padding, page_gap)
    shapes.unpaged("q", attributes["layout_q"], q_lengths, heads)
    tokens = shapes.tensors["q"].shape[:-2]
    unused = dict(zip(POOLS, unused_rows or (0, 0), strict=True))
    pools = [("ori", kv_lengths, page_sizes[0], ori_topk if ori_list else 0)]
    if has_cmp:
        pools.append(("cmp", cmp_lengths, page_sizes[1], cmp_topk if cmp_list else 0))
    for pool, lengths, page_size, topk in pools:
        if attributes["layout_kv"] == PAGED:
            shapes.paged(pool, lengths, page_size, unused[pool])
        else:
            shapes.unpaged(f"{pool}_kv", attributes["layout_kv"], lengths, 1)
        if topk:
            shapes.integers(f"{pool}_sparse_indices", *tokens, 1, topk)
        length_name = f"{pool}_topk_length"
        if topk and (attributes[f"{pool}_mask_mode"] == NO_MASK or length_name in (values or ())):
            shapes.integers(length_name, *tokens, 1)
    if attributes["cmp_mask_mode"] == CAUSAL and ratio != 1:
        shapes.vector("cmp_residual_kv", [length % ratio for length in kv_lengths])
    shapes.tensors["sinks"] = TensorSpec((heads,), torch.float32)

    tensors = {tensor: spec for tensor, spec in shapes.tensors.items() if tensor not in omit}
    contents = shapes.values | dict(values or {})
    recipe = Recipe(contents, ranges or {}, poison, sparse_pools=unused_rows is not None)
    return Case(name, tensors, attributes, recipe)


def _default_attributes(mode: str, given: Mapping[str, Any]) -> dict[str, Any]:
    ori_list, has_cmp, cmp_list = MODES[mode]
    ori_mask = given.get("ori_mask_mode", NO_MASK if ori_list else WINDOW)
    return {
        "softmax_scale": HEAD_DIM**-0.5,
        "cmp_ratio": 4 if cmp_list else 128 if has_cmp else 1,
        "ori_mask_mode": ori_mask,
        "cmp_mask_mode": CAUSAL if has_cmp and not ori_list else NO_MASK,
        "ori_win_left": 127 if ori_mask == WINDOW else -1,
        "ori_win_right": 0 if ori_mask == WINDOW else -1,
        "layout_q": "TND",
        "layout_kv": PAGED,
        "return_softmax_lse": True,
    }


class _Shapes:
    def __init__(self, dtype: torch.dtype, padding: int, page_gap: float) -> None:
        self.dtype, self.padding, self.page_gap = dtype, padding, page_gap
        self.tensors: dict[str, TensorSpec] = {}
        self.values: dict[str, Any] = {}

    def integers(self, name: str, *shape: int) -> None:
        self.tensors[name] = TensorSpec(shape, torch.int32)

    def vector(self, name: str, values: Sequence[int]) -> None:
        self.integers(name, len(values))
        self.values[name] = list(values)

    def unpaged(self, name: str, layout: str, lengths: Sequence[int], heads: int) -> None:
        room = [length + self.padding for length in lengths]
        if not any(room):
            room[-1] = 1  # No axis may be empty.
        if layout == "TND":
            self.vector(f"cu_seqlens_{name}", [0, *accumulate(room)])
            self.tensors[name] = TensorSpec((sum(room), heads, HEAD_DIM), self.dtype)
        else:
            room = [max(room)] * len(room)
            self.tensors[name] = TensorSpec((len(room), room[0], heads, HEAD_DIM), self.dtype)
        if room != list(lengths):
            self.vector(f"seqused_{name}", lengths)

    def paged(self, pool: str, lengths: Sequence[int], page_size: int, unused_rows: int) -> None:
        pages = [-(-length // page_size) for length in lengths]
        shape = (unused_rows // page_size + sum(pages) + _SPARE_PAGES, page_size, 1, HEAD_DIM)
        strides = (int((page_size + self.page_gap) * HEAD_DIM), HEAD_DIM, HEAD_DIM, 1)
        storage = shape[0] * strides[0]
        self.tensors[f"{pool}_kv"] = TensorSpec(shape, self.dtype, strides, storage_size=storage)
        self.integers(f"{pool}_block_table", len(lengths), max(1, *pages))
        self.vector(f"seqused_{pool}_kv", lengths)
