"""Seeded inputs on which a wrong read gives a wrong answer."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.lengths import copy_values, fill_lengths
from sparse_mla_specs.generation.relations import Sample, copy_related_inputs
from sparse_mla_specs.spec.call import Call, MetadataCall, Pool
from sparse_mla_specs.spec.geometry import Geometry, Ints, integers
from sparse_mla_specs.spec.selection import Keys, Rows
from sparse_mla_specs.spec.signature import HEAD_DIM
from sparse_mla_specs.spec.validation import check_structure

# Finite, because a kernel may load a row that it then weights with zero.
POISON = 4096.0
# Centred on zero, so that sums cancel and rounding shows. Sinks range from idle to dominant.
DEFAULT_RANGES = {"q": (-2, 2), "ori_kv": (-2, 2), "cmp_kv": (-2, 2), "sinks": (-8, 8)}
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Recipe:
    """What a case says about the contents of its tensors. The rest is drawn."""

    values: Mapping[str, Any] = field(default_factory=dict)
    """The contents of a tensor, by its name."""
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """(low, high, values that must appear...) for q, ori_kv, cmp_kv and sinks."""
    poison: float | None = POISON
    """What every unused row holds. With None, unused rows are drawn like the others."""
    related: Sequence[Sequence[Sample]] = ()
    """Groups of samples that get equal inputs, and must give equal bits."""


def generator(name: str, seed: int) -> np.random.Generator:
    """Depends on the case's name and the seed, never on the order of cases."""
    return np.random.default_rng([seed % 2**64, zlib.crc32(name.encode(errors="replace"))])


def check_range(name: str, bounds: Sequence[float], dtype: torch.dtype) -> None:
    largest = torch.finfo(dtype).max
    holds = -largest <= bounds[0] <= bounds[1] <= largest
    require(holds, name, f"its range must be in order and finite in {dtype}, got {bounds[:2]}")


def fill_call_lengths(call: Call, recipe: Recipe, rng: np.random.Generator) -> Geometry:
    """Write the length tensors only, so the others may be meta tensors."""
    totals = {"q": len(call.q)} | {f"{pool.name}_kv": len(pool.kv) for pool in call.pools}
    fill_lengths(MetadataCall.of(call), recipe.values, rng, totals)
    return Geometry.of(call)


def fill_inputs(call: Call, recipe: Recipe, rng: np.random.Generator) -> None:
    """Overwrite every tensor of the call, and the gaps in a strided pool's storage."""
    check_structure(call)
    if recipe.related:
        # They get copies of each other's rows, and so must have no poisoned ones.
        recipe = replace(recipe, poison=None)
    geometry = fill_call_lengths(call, recipe, rng)
    for tensor in (call.q, *(pool.kv for pool in call.pools)):
        if recipe.poison is not None:
            tensor.new_empty(0).set_(tensor.untyped_storage()).fill_(recipe.poison)
    _draw_rows("q", call.q, geometry.token, recipe, rng)
    for pool in call.pools:
        _fill_selection(call, pool, geometry, recipe, rng)
        keys = Keys(pool, geometry)
        keys.check(lenient=True)
        _draw_rows(f"{pool.name}_kv", pool.kv, keys.rows_read(), recipe, rng)
    if call.sinks is not None:
        call.sinks.copy_(_draw("sinks", call.sinks.shape, torch.float32, recipe, rng))
    if call.metadata is not None:
        call.metadata.zero_()
    for name in ("sinks", "metadata"):
        if name in recipe.values and getattr(call, name) is not None:
            copy_values(name, getattr(call, name), recipe.values[name])
    copy_related_inputs(call, geometry, recipe.related)


def _draw(
    name: str, shape: Sequence[int], dtype: torch.dtype, recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    low, high, *special = recipe.ranges.get(name, DEFAULT_RANGES[name])
    check_range(name, (low, high), dtype)
    unit = torch.from_numpy(rng.random(math.prod(shape), dtype=np.float32))
    drawn = unit.sub_(0.5).mul_(2).mul_(high / 2 - low / 2).add_(high / 2 + low / 2)
    for place, value in zip(rng.integers(len(drawn), size=len(special)), special, strict=True):
        drawn[place] = value
    return drawn.view(*shape).to(dtype)


def _draw_rows(
    name: str, tensor: Tensor, used: Ints, recipe: Recipe, rng: np.random.Generator
) -> None:
    if name in recipe.values:
        copy_values(name, tensor, recipe.values[name])
        return
    rows = np.arange(tensor.shape[:-2].numel()) if recipe.poison is None else used
    stored, heads = Rows(tensor), tensor.shape[-2]
    step = _VALUES_AT_ONCE // (heads * HEAD_DIM)
    for start in range(0, len(rows), step):
        addresses = torch.from_numpy(stored.address(rows[start : start + step]))
        drawn = _draw(name, (len(addresses), heads, HEAD_DIM), tensor.dtype, recipe, rng)
        stored.view.index_copy_(0, addresses, drawn)


def _fill_selection(
    call: Call, pool: Pool, geometry: Geometry, recipe: Recipe, rng: np.random.Generator
) -> None:
    table_name, list_name = f"{pool.name}_block_table", f"{pool.name}_sparse_indices"
    table = None
    if pool.table is not None:
        shuffled = _shuffled_table(pool, geometry, pool.table.shape[1], rng)
        copy_values(table_name, pool.table, recipe.values.get(table_name, shuffled))
        table = integers(pool.table)
    if pool.indices is None:
        return
    if list_name in recipe.values:
        copy_values(list_name, pool.indices, recipe.values[list_name])
        return

    # Slots past a top-k length hold plausible entries too: reading them must be an error.
    reach, topk = geometry.reach[pool.name], pool.indices.shape[-1]
    lists = np.full((call.q.shape[:-2].numel(), topk), -1, np.int32)
    for query, (lo, hi) in enumerate(zip(reach.lo.tolist(), reach.hi.tolist(), strict=True)):
        entries = lo + rng.choice(hi - lo, min(topk, hi - lo), replace=False)
        if pool.physical and table is not None:
            page, offset = np.divmod(entries, pool.kv.shape[1])
            entries = table[geometry.sequence[query], page] * pool.kv.shape[1] + offset
        lists[geometry.token[query], : len(entries)] = entries
    pool.indices.copy_(torch.from_numpy(lists).view(pool.indices.shape))


def _shuffled_table(pool: Pool, geometry: Geometry, width: int, rng: np.random.Generator) -> Ints:
    """Sequences share pages only if the pool is too small. Unused entries are -1."""
    pages, page_size = pool.kv.shape[:2]
    owned = np.arange(width) * page_size < geometry.reach[pool.name].extents.length[:, None]
    table = np.full(owned.shape, -1)
    table[owned] = np.resize(rng.permutation(pages), np.count_nonzero(owned))
    return table
