"""Attention on an FP8 cache is attention on its decoded rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.storage import untouched_zeros
from sparse_mla_specs.operators.attention.codec import FP8, decode_rows, find_layout, read_rows
from sparse_mla_specs.reference.golden import sparse_flash_mla
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.selection import select_keys
from sparse_mla_specs.spec.signature import HEAD_DIM, PAGED, PARAMETERS

POOL_NAMES = ("ori_kv", "cmp_kv")
_ROWS_AT_ONCE = 1024


def fp8_sparse_flash_mla(q: Tensor, *, layout: str, **keywords: Any) -> tuple[Tensor, Tensor]:
    """`sparse_flash_mla`, for pools whose rows have one of the codec's layouts."""
    arguments = {name: keywords.pop(name) for name in PARAMETERS if name in keywords}
    lenient = keywords.get("lenient_indices", False)
    return sparse_flash_mla(**decoded({"q": q, **arguments}, layout, lenient), **keywords)


def with_blank_pools(arguments: Mapping[str, Any], layout: str) -> dict[str, Any]:
    """Put bfloat16 pools in place of the caches. Only the rows that get written cost memory."""
    form, blank = find_layout(layout), dict(arguments)
    require(arguments["q"].dtype == torch.bfloat16, "q", "must be bfloat16 with an FP8 cache")
    paged = arguments.get("layout_kv") == PAGED
    require(paged or not form.scales_end_the_page, "layout_kv", f"must be paged in {layout}")
    for name in POOL_NAMES:
        if (cache := arguments.get(name)) is not None:
            fits = cache.dtype == FP8 and cache.shape[-1] == form.width and cache.numel()
            require(fits, name, f"must be {FP8}, with rows of {form.width} bytes")
            rows = cache.shape[:-1]
            blank[name] = untouched_zeros(rows.numel() * HEAD_DIM, torch.bfloat16).view(*rows, -1)
    return blank


def decoded(arguments: Mapping[str, Any], layout: str, lenient: bool = False) -> dict[str, Any]:
    """Return the arguments of `sparse_flash_mla`, with each row that is read decoded once."""
    plain = with_blank_pools(arguments, layout)
    for keys in select_keys(Call(**plain), lenient)[1]:
        cache, pool = arguments[f"{keys.pool.name}_kv"], keys.pool.kv.view(-1, HEAD_DIM)
        for numbers in torch.from_numpy(keys.rows_read()).split(_ROWS_AT_ONCE):
            pool[numbers] = decode_rows(read_rows(cache, numbers, layout), layout)
    return plain
