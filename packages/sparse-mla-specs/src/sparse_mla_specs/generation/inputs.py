"""Seeded inputs on which a wrong read gives a wrong answer."""

from __future__ import annotations

import math
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.lengths import copy_values, fill_lengths
from sparse_mla_specs.generation.relations import Sample, SeededSample, copy_related_inputs
from sparse_mla_specs.generation.storage import whole_storage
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
    seeded: Sequence[SeededSample] = ()
    """Samples whose inputs come from a seed of their own, and so are equal in every case."""
    sparse_pools: bool = False
    """Write only the KV rows that are read, and take pages from the end of the pool."""
    topk_modes: Mapping[str, str] = field(default_factory=dict)
    """By pool: "fullK" makes each top-k length its whole list, and "random" any part of it."""
    short_lists: Collection[str] = ()
    """The pools whose lists end early, at a random slot."""
    longest: Mapping[str, int] = field(default_factory=dict)
    """The most that a drawn length of q, ori_kv or cmp_kv may be."""
    full_lengths: bool = False
    """Make the lengths that are not given as long as they can be."""
    seed: int = 0
    """Is added to the seed of the run."""


def generator(name: str, seed: int) -> np.random.Generator:
    """Depends on the case's name and the seed, never on the order of cases."""
    return np.random.default_rng([seed % 2**64, zlib.crc32(name.encode(errors="replace"))])


def check_range(name: str, bounds: Sequence[float], dtype: torch.dtype) -> None:
    low, high = bounds[:2]
    if math.isnan(low) and math.isnan(high):
        return
    fits = all(math.isinf(end) or abs(end) <= torch.finfo(dtype).max for end in (low, high))
    require(
        low <= high and fits, name, f"its range must be in order and fit {dtype}, got {bounds[:2]}"
    )


def fill_call_lengths(call: Call, recipe: Recipe, rng: np.random.Generator) -> Geometry:
    """Write the length tensors only, so the others may be meta tensors."""
    totals = {"q": len(call.q)} | {f"{pool.name}_kv": len(pool.kv) for pool in call.pools}
    fill_lengths(
        MetadataCall.of(call), recipe.values, rng, totals, recipe.longest, recipe.full_lengths
    )
    return Geometry.of(call)


def fill_inputs(call: Call, recipe: Recipe, rng: np.random.Generator) -> None:
    """Overwrite every tensor of the call, and the gaps in a strided pool's storage."""
    check_structure(call)
    if recipe.related or recipe.seeded:
        # They get whole sequences of rows, and so must have no poisoned ones.
        recipe = replace(recipe, poison=None)
    recipe = replace(recipe, ranges={"q": _spreading_range(call, recipe), **recipe.ranges})
    geometry = fill_call_lengths(call, recipe, rng)
    if recipe.poison is not None:
        whole_storage(call.q).fill_(recipe.poison)
        if not recipe.sparse_pools:
            for pool in call.pools:
                whole_storage(pool.kv).fill_(recipe.poison)
    _draw_rows("q", call.q, geometry.token, recipe, rng)
    for pool in call.pools:
        _fill_table(pool, geometry, recipe, rng)
        _fill_lists(pool, geometry, recipe, rng)
        # Filling the lists may have changed their top-k lengths.
        keys = Keys(pool, Geometry.of(call))
        keys.check(lenient=True)
        _draw_rows(f"{pool.name}_kv", pool.kv, keys.rows_read(), recipe, rng)
    for seeded in recipe.seeded:
        _draw_sample(call, geometry, seeded, recipe)
    if call.sinks is not None:
        # All samples share the sinks, so related cases must agree on them whatever their seeds.
        source = generator("sinks", 0) if recipe.seeded else rng
        call.sinks.copy_(_draw("sinks", call.sinks.shape, torch.float32, recipe, source))
    if call.metadata is not None:
        call.metadata.zero_()
    for name in ("sinks", "metadata"):
        if name in recipe.values and getattr(call, name) is not None:
            copy_values(name, getattr(call, name), recipe.values[name])
    copy_related_inputs(call, geometry, recipe.related)


def _spreading_range(call: Call, recipe: Recipe) -> tuple[float, float]:
    """Narrow q's default range as far as a large scale or large keys would sharpen the softmax."""
    widest = DEFAULT_RANGES["q"][1]
    ends = [end for pool in call.pools for end in recipe.ranges.get(f"{pool.name}_kv", ())[:2]]
    largest_key = max([widest, *(abs(end) for end in ends if math.isfinite(end))])
    sharpening = abs(call.softmax_scale) * math.sqrt(HEAD_DIM) * largest_key / widest
    end = max(widest / max(sharpening, 1), torch.finfo(call.q.dtype).tiny)
    return -end, end


def _draw(
    name: str, shape: Sequence[int], dtype: torch.dtype, recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    low, high, *special = recipe.ranges.get(name, DEFAULT_RANGES[name])
    check_range(name, (low, high), dtype)
    if math.isnan(low) or (math.isinf(low) and low == high):
        return torch.full(tuple(shape), low, dtype=dtype)
    # An infinite end appears as a value of its own, among values of ordinary size.
    ordinary_low, ordinary_high = DEFAULT_RANGES[name]
    if math.isinf(low):
        special.append(low)
        low = min(high, 0) + ordinary_low
    if math.isinf(high):
        special.append(high)
        high = max(low, 0) + ordinary_high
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
    _write_rows(name, tensor, rows, recipe, rng)


def _write_rows(
    name: str, tensor: Tensor, rows: Ints, recipe: Recipe, rng: np.random.Generator
) -> None:
    stored, heads = Rows(tensor), tensor.shape[-2]
    step = _VALUES_AT_ONCE // (heads * HEAD_DIM)
    for start in range(0, len(rows), step):
        addresses = torch.from_numpy(stored.address(rows[start : start + step]))
        drawn = _draw(name, (len(addresses), heads, HEAD_DIM), tensor.dtype, recipe, rng)
        stored.view.index_copy_(0, addresses, drawn)


def _draw_sample(call: Call, geometry: Geometry, seeded: SeededSample, recipe: Recipe) -> None:
    """Draw a sample's queries and its sequences' keys again, from its own seed."""
    if "q" not in recipe.values:
        tokens = geometry.token[seeded.sample.queries(geometry)]
        _write_rows("q", call.q, tokens, recipe, generator(f"{seeded.seed} q", 0))
    for pool in call.pools:
        name, keys = f"{pool.name}_kv", Keys(pool, geometry)
        if name in recipe.values:
            continue
        for number, sequence in enumerate(seeded.sample.sequences):
            rows = keys.rows(sequence, np.arange(keys.reach.extents.length[sequence]))
            rng = generator(f"{seeded.seed} {name}", number)
            _write_rows(name, pool.kv, rows[rows >= 0], recipe, rng)


def _fill_table(pool: Pool, geometry: Geometry, recipe: Recipe, rng: np.random.Generator) -> None:
    """Sequences share pages only if the pool is too small. Unused entries are -1."""
    if pool.table is None:
        return
    pages, page_size = pool.kv.shape[:2]
    lengths = geometry.reach[pool.name].extents.length
    owned = np.arange(pool.table.shape[1]) * page_size < lengths[:, None]
    needed = int(np.count_nonzero(owned))
    first = max(pages - needed, 0) if recipe.sparse_pools else 0
    table = np.full(owned.shape, -1)
    table[owned] = np.resize(first + rng.permutation(pages - first), needed)
    if first and owned[0, 0]:
        table[0, 0] = 0  # So that two keys of one list can be the whole pool apart.
    name = f"{pool.name}_block_table"
    copy_values(name, pool.table, recipe.values.get(name, table))


def _fill_lists(pool: Pool, geometry: Geometry, recipe: Recipe, rng: np.random.Generator) -> None:
    """Slots past a top-k length hold plausible entries too: reading them must be an error."""
    if pool.indices is None:
        return
    reach, topk = geometry.reach[pool.name], pool.indices.shape[-1]
    table = None if pool.table is None else integers(pool.table)
    own_generators = {
        query: generator(f"{seed} {pool.name} list", number)
        for seed, sample in recipe.seeded
        for number, query in enumerate(sample.queries(geometry).tolist())
    }
    topk_mode = recipe.topk_modes.get(pool.name, "fullK" if recipe.seeded else None)
    lists = np.full((pool.indices.shape[:-1].numel(), topk), -1, np.int32)
    lengths = np.zeros(len(lists), np.int32)
    for query, (lo, hi) in enumerate(zip(reach.lo.tolist(), reach.hi.tolist(), strict=True)):
        source, count = own_generators.get(query, rng), min(topk, hi - lo)
        if pool.name in recipe.short_lists and count > 1:
            count = int(source.integers(1, count))
        entries = lo + source.choice(hi - lo, count, replace=False)
        if pool.physical and table is not None:
            page, offset = np.divmod(entries, pool.kv.shape[1])
            entries = table[geometry.sequence[query], page] * pool.kv.shape[1] + offset
        token = geometry.token[query]
        lists[token, :count] = entries
        if topk_mode == "random":
            count = min(count, int(source.integers(1, topk + 1)))
        lengths[token] = count

    name = f"{pool.name}_sparse_indices"
    copy_values(name, pool.indices, recipe.values.get(name, lists))
    name = f"{pool.name}_topk_length"
    if pool.topk_length is not None and name not in recipe.values:
        if topk_mode is None and pool.name in recipe.short_lists:
            copy_values(
                name, pool.topk_length, lengths.clip(max=integers(pool.topk_length).ravel())
            )
        elif topk_mode is not None:
            copy_values(name, pool.topk_length, lengths)
