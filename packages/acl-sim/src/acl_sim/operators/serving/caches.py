"""Writing tokens into paged caches, and reading them back.

A cache is [block, token, head, feature], or in the NZ modes [block, piece, token, feature] with a
token cut into pieces of 32 bytes. A slot counts tokens through all blocks. Below 0 it is padding.
"""

from __future__ import annotations

from collections.abc import Collection

from acl_sim.operators.general.normalisation import rms_norm
from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.row.places import Places, places
from acl_sim.operators.row.shapes import shape_of
from acl_sim.operators.serving.integers import saturated
from acl_sim.operators.serving.rotary import interleave_rope
from acl_sim.operators.serving.tiling import (
    PAGED,
    refuse,
    require_between,
    require_modelled_type,
    require_multiple,
    require_same_type,
    require_shape,
)
from acl_sim.operators.signature import ABSENT, ints, op

PIECE_BYTES = 32
LATENT_MODES = ["Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"]


def by_slot(cache: Tensor, mode: str | None) -> Tensor:
    """A view whose first axes are the block and the token."""
    if mode is not None and mode == "PA_NZ":
        return cache.movedim(-2, 1)
    return cache


def write_slots(pages: Tensor, slots: Tensor, tokens: Tensor) -> None:
    real = (slots.flatten() >= 0).nonzero().flatten()
    if real.numel() == 0:
        return
    chosen = slots.flatten().index_select(0, real).long()
    rows = tokens.flatten().unflatten(0, [slots.numel(), -1]).index_select(0, real)
    rows = rows.unflatten(1, shape_of(pages)[2:])
    pages[chosen // pages.size(1), chosen % pages.size(1)] = rows.to(pages.dtype)


def slot_places(pages: Tensor, slots: Tensor) -> Places:
    chosen = slots.masked_select(slots >= 0).long()
    indices: list[Tensor | None] = [chosen // pages.size(1), chosen % pages.size(1)]
    return places(pages, indices)


def scatter_key(key: Tensor, key_cache_ref: Tensor, slot_mapping: Tensor) -> Tensor:
    write_slots(key_cache_ref, slot_mapping, key)
    return key_cache_ref


def scatter_key_and_value(
    key: Tensor,
    key_cache_ref: Tensor,
    slot_mapping: Tensor,
    value: Tensor,
    value_cache_ref: Tensor,
    cache_mode: str | None = None,
) -> tuple[Tensor, Tensor]:
    write_slots(by_slot(key_cache_ref, cache_mode), slot_mapping, key)
    if value.numel() > 0:
        write_slots(by_slot(value_cache_ref, cache_mode), slot_mapping, value)
    return key_cache_ref, value_cache_ref


def key_slots(key_cache_ref: Tensor, slot_mapping: Tensor, cache_mode: str | None = None) -> Places:
    return slot_places(by_slot(key_cache_ref, cache_mode), slot_mapping)


def value_slots(
    value_cache_ref: Tensor, slot_mapping: Tensor, cache_mode: str | None = None
) -> Places:
    return slot_places(by_slot(value_cache_ref, cache_mode), slot_mapping)


def require_tokens_fit(name: str, tokens: Tensor, cache: Tensor, mode: str | None) -> None:
    require_same_type(name, tokens, "its cache", cache)
    require_between(f"the rank of {name}'s cache", cache.dim(), 4, 5)
    is_nz = mode is not None and mode == "PA_NZ"
    block_size = cache.size(-2 if is_nz else 1)
    if is_nz and cache.size(-1) * cache.element_size() != PIECE_BYTES:
        needs = f"in PA_NZ its last axis must fill {PIECE_BYTES} bytes"
        refuse(f"{name}'s cache has the shape {shape_of(cache)}, but {needs}")
    if tokens.numel() * cache.size(0) * block_size != cache.numel() * tokens.size(0):
        refuse(f"{name} has the shape {shape_of(tokens)}, but its cache {shape_of(cache)}")


def slots_fit(
    key: Tensor,
    key_cache_ref: Tensor,
    slot_mapping: Tensor,
    cache_mode: str | None = None,
    value: Tensor | None = None,
    value_cache_ref: Tensor | None = None,
) -> None:
    """There is a slot for each token, and tokens have the type and the size of their cache's."""
    if key.dim() == 4:
        sim.not_modelled("compressed keys of 4 dimensions")
    require_shape("slotMapping", slot_mapping, [key.size(0)])
    require_tokens_fit("key", key, key_cache_ref, cache_mode)
    if value is not None and value_cache_ref is not None and value.numel() > 0:
        require_tokens_fit("value", value, value_cache_ref, cache_mode)


def is_950() -> None:
    """Only the 950 has this operator."""
    if sim.chip() != "950":
        refuse(f"Ascend{sim.chip()} has no such kernel, but the 950 has")


def gathered_slots(
    pages: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    seq_offset: Tensor | None,
    is_cumulative: bool,
) -> Tensor:
    """A sequence starts with the block that holds its offset."""
    slots = [torch.zeros([0], dtype=torch.int64)]
    for i, length in enumerate(ints(seq_lens.diff() if is_cumulative else seq_lens)):
        tokens = torch.arange(length)
        first = 0 if seq_offset is None else int(seq_offset[i]) // pages.size(1)
        blocks = block_tables[i].index_select(0, first + tokens // pages.size(1))
        slots.append(blocks * pages.size(1) + tokens % pages.size(1))
    return torch.cat(slots)


def read_slots(pages: Tensor, slots: Tensor, out: Tensor) -> Tensor:
    wanted = slots[: out.size(0)]
    target = out[: wanted.numel()]
    target.copy_(pages[wanted // pages.size(1), wanted % pages.size(1)].reshape(target.size()))
    return out


def gather_key_and_value(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key_ref: Tensor,
    value_ref: Tensor,
    seq_offset: Tensor | None,
    cache_mode: str,
    is_seq_lens_cumsum: bool,
) -> tuple[Tensor, Tensor]:
    keys, values = by_slot(key_cache, cache_mode), by_slot(value_cache, cache_mode)
    slots = gathered_slots(keys, block_tables, seq_lens, seq_offset, is_seq_lens_cumsum)
    return read_slots(keys, slots, key_ref), read_slots(values, slots, value_ref)


def gathered_keys(
    key_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    seq_offset: Tensor | None,
    cache_mode: str,
    is_seq_lens_cumsum: bool,
) -> Places:
    pages = by_slot(key_cache, cache_mode)
    slots = gathered_slots(pages, block_tables, seq_lens, seq_offset, is_seq_lens_cumsum)
    return slot_places(pages, slots)


def gathered_values(
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    seq_offset: Tensor | None,
    cache_mode: str,
    is_seq_lens_cumsum: bool,
) -> Places:
    return gathered_keys(
        value_cache, block_tables, seq_lens, seq_offset, cache_mode, is_seq_lens_cumsum
    )


def tables_fit(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key_ref: Tensor,
    value_ref: Tensor,
    cache_mode: str,
    is_seq_lens_cumsum: bool,
) -> None:
    """seqLens has an entry for each row of blockTables, and one more if it is cumulative."""
    sequences = block_tables.size(0)
    require_shape("seqLens", seq_lens, [sequences + 1 if is_seq_lens_cumsum else sequences])
    require_tokens_fit("keyRef", key_ref, key_cache, cache_mode)
    require_tokens_fit("valueRef", value_ref, value_cache, cache_mode)


def latent_pages(cache: Tensor, mode: str) -> Tensor:
    """In the NZ modes the cache has the plain shape, but its blocks hold pieces."""
    if mode == "Norm":
        return cache.transpose(1, 2)
    if not mode.endswith("NZ"):
        return cache
    piece = PIECE_BYTES // cache.element_size()
    return cache.view([cache.size(0), -1, cache.size(1), piece]).transpose(1, 2)


def latent_slots(kv: Tensor, index: Tensor, block_size: int, mode: str) -> Tensor:
    """The BLK modes have an index for each block, and Norm has a block for each sequence."""
    by_sequence = index.reshape([kv.size(0), -1])
    slots = by_sequence
    if mode == "Norm":
        slots = by_sequence + torch.arange(kv.size(0)).unsqueeze(1) * block_size
    elif "BLK" in mode:
        tokens = torch.arange(kv.size(2))
        by_sequence = by_sequence.index_select(1, tokens // block_size)
        slots = by_sequence // block_size * block_size + tokens % block_size
    return slots.masked_fill(by_sequence < 0, -1)


def write_latent(
    cache: Tensor, x: Tensor, index: Tensor, scale: Tensor | None, offset: Tensor | None, mode: str
) -> Tensor:
    if scale is not None:
        x = saturated(x * scale if offset is None else x * scale + offset, -128, 127)
    pages = latent_pages(cache, mode)
    write_slots(pages, latent_slots(x, index, pages.size(1), mode), x)
    return cache


def norm_rope_and_cache(
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    index: Tensor,
    k_cache_ref: Tensor,
    ckv_cache_ref: Tensor,
    k_rope_scale: Tensor | None,
    c_kv_scale: Tensor | None,
    k_rope_offset: Tensor | None,
    c_kv_offset: Tensor | None,
    epsilon: float,
    cache_mode: str,
    is_output_kv: bool,
    v: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """With v, kv is the key alone: all of it is normed, and then its first features turn."""
    latent = rms_norm(kv[..., : gamma.numel()], gamma, epsilon)[0]
    if v is None:
        key = interleave_rope(kv[..., gamma.numel() :], cos, sin)
    else:
        turned = interleave_rope(latent[..., : cos.size(-1)], cos, sin)
        key, latent = torch.cat([turned, latent[..., cos.size(-1) :]], -1), v
    return (
        write_latent(k_cache_ref, key, index, k_rope_scale, k_rope_offset, cache_mode),
        write_latent(ckv_cache_ref, latent, index, c_kv_scale, c_kv_offset, cache_mode),
        key if is_output_kv else None,
        latent if is_output_kv else None,
    )


def rope_slots(kv: Tensor, index: Tensor, k_cache_ref: Tensor, cache_mode: str) -> Places:
    pages = latent_pages(k_cache_ref, cache_mode)
    return slot_places(pages, latent_slots(kv, index, pages.size(1), cache_mode))


def normed_slots(kv: Tensor, index: Tensor, ckv_cache_ref: Tensor, cache_mode: str) -> Places:
    return rope_slots(kv, index, ckv_cache_ref, cache_mode)


def latent_fits(
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    k_cache_ref: Tensor,
    ckv_cache_ref: Tensor,
    v: Tensor | None = None,
) -> None:
    """kv has one head, with gamma's features and then, unless there is v, cos's."""
    require_between("the rank of kv", kv.dim(), 4, 4)
    if v is not None and kv.size(1) > 1:
        sim.not_modelled("several heads")
    features = gamma.numel() + cos.size(-1) if v is None else gamma.numel()
    require_shape("kv", kv, [kv.size(0), 1, kv.size(2), features])
    require_multiple("the width of cos", cos.size(-1), 2)
    require_same_type("gamma", gamma, "kv", kv)
    require_same_type("cos", cos, "kv", kv)
    require_modelled_type("kCacheRef", k_cache_ref, ["float16", "bfloat16", "int8"])
    require_modelled_type("ckvCacheRef", ckv_cache_ref, ["float16", "bfloat16", "int8"])


COMPRESSION = ["compressLensOptional", "compressSeqOffsetOptional", "seqLensOptional"]
COMPRESSED = ", ".join(f"{name}: Tensor?" for name in COMPRESSION)
UNCOMPRESSED: dict[str, Collection[object]] = dict.fromkeys(COMPRESSION, ABSENT)
WRITTEN_SLOTS = {"keyCacheRef": key_slots, "valueCacheRef": value_slots}

ROWS = [
    op(
        "ScatterPaKvCache",
        f"key, keyCacheRef: Out, slotMapping, value, valueCacheRef: Out, {COMPRESSED}, "
        "cacheModeOptional: str?, scatterModeOptional: str?, stridesOptional: int[]?, "
        "offsetsOptional: int[]?",
        scatter_key_and_value,
        rules=[slots_fit],
        allowed={"cacheModeOptional": ["Norm", "PA_NZ"]},
        only={**UNCOMPRESSED, "scatterModeOptional": ["None"]},
        ignored=dict.fromkeys(["stridesOptional", "offsetsOptional"], "only Nct mode reads it"),
        indexed=WRITTEN_SLOTS,
        kernels=PAGED,
    ),
    op(
        "ScatterPaCache",
        f"key, keyCacheRef: Out, slotMapping, {COMPRESSED}, cacheMode: str?",
        scatter_key,
        rules=[is_950, slots_fit],
        only={**UNCOMPRESSED, "cacheMode": ["Norm"]},
        indexed={"keyCacheRef": key_slots},
        kernels=PAGED,
    ),
    op(
        "GatherPaKvCache",
        "keyCache, valueCache, blockTables, seqLens, keyRef: Out, valueRef: Out, "
        "seqOffsetOptional: Tensor?, cacheMode: str, isSeqLensCumsum: bool",
        gather_key_and_value,
        rules=[tables_fit],
        allowed={"cacheMode": ["Norm", "PA_NZ"]},
        indexed={"keyCache": gathered_keys, "valueCache": gathered_values},
        kernels=PAGED,
    ),
    *(
        op(
            name,
            "kv, gamma, cos, sin, index, kCacheRef: Out, ckvCacheRef: Out, "
            "kRopeScaleOptional: Tensor?, cKvScaleOptional: Tensor?, kRopeOffsetOptional: Tensor?, "
            f"cKvOffsetOptional: Tensor?, {value}epsilon: double, cacheModeOptional: str, "
            "isOutputKv: bool, kRopeOut: Out?, cKvOut: Out?",
            norm_rope_and_cache,
            rules=[latent_fits],
            allowed={"cacheModeOptional": LATENT_MODES},
            indexed={"kCacheRef": rope_slots, "ckvCacheRef": normed_slots},
        )
        for name, value in [
            ("KvRmsNormRopeCache", ""),
            ("KvRmsNormRopeCacheV2", "vOptional: Tensor?, "),
        ]
    ),
]
