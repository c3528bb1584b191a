"""The operations of ATB, the transformer library. native/atb turns its calls into these rows.

Tokens are packed, lengths are not cumulative, and a mask is added to the scores.
"""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.row.places import Places
from acl_sim.operators.serving.caches import WRITTEN_SLOTS, scatter_key_and_value, slots_fit
from acl_sim.operators.serving.inference import cached, used_slots
from acl_sim.operators.serving.rotary import rotated
from acl_sim.operators.serving.tiling import require_multiple, require_same_type
from acl_sim.operators.signature import atb

HALVES = ["float16", "bfloat16"]


def accumulate_product(
    x: Tensor, weight: Tensor, transpose_a: bool, transpose_b: bool, accumulator: Tensor
) -> Tensor:
    left, right = x.t() if transpose_a else x, weight.t() if transpose_b else weight
    return accumulator.addmm_(left.float(), right.float())


def rope(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, rotary_coeff: int
) -> tuple[Tensor, Tensor]:
    """A head is cut into rotaryCoeff parts, and each pair of parts turns."""
    cos, sin, size = cos.unsqueeze(1), sin.unsqueeze(1), cos.size(1)
    mode = "half" if rotary_coeff == 2 else "quarter" if rotary_coeff == 4 else "interleave"
    queries, keys = query.reshape([cos.size(0), -1, size]), key.reshape([cos.size(0), -1, size])
    return rotated(queries, cos, sin, mode), rotated(keys, cos, sin, mode)


def rope_is_modelled(cos: Tensor, rotary_coeff: int) -> None:
    """rotaryCoeff is 2, 4 or the head size."""
    if rotary_coeff not in [2, 4, cos.size(-1)]:
        sim.not_modelled(f"rotaryCoeff={rotary_coeff} for a head size of {cos.size(-1)}")


def biased_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """Takes [head, token, feature], and gives [token, head, feature]."""
    group = q.size(0) // k.size(0)
    scores = torch.matmul(q, k.repeat_interleave(group, 0).transpose(1, 2)) * scale
    if mask is not None:
        scores = scores + mask[..., : q.size(1), : k.size(1)]
    return torch.matmul(scores.softmax(-1), v.repeat_interleave(group, 0)).transpose(0, 1)


def sequences_of(x: Tensor, heads: int, lengths: list[int]) -> list[Tensor]:
    tokens = x.float().reshape([x.size(0), heads, -1]).transpose(0, 1)
    return list(tokens[:, : sum(lengths)].split_with_sizes(lengths, 1))


def written_first(results: list[Tensor], out: Tensor) -> Tensor:
    """Tokens beyond the last sequence are padding, and are left alone."""
    joined = torch.cat(results)
    target = out[: joined.size(0)]
    target.copy_(joined.reshape(target.size()))
    return out


def self_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    seq_len: list[int],
    head_num: int,
    kv_head_num: int,
    qk_scale: float,
    out: Tensor,
) -> Tensor:
    kv_heads = kv_head_num if kv_head_num > 0 else head_num
    keys, values = sequences_of(key, kv_heads, seq_len), sequences_of(value, kv_heads, seq_len)
    results: list[Tensor] = []
    for i, q in enumerate(sequences_of(query, head_num, seq_len)):
        own = mask
        if mask is not None and mask.dim() > 2:
            own = mask[i if mask.size(0) > 1 else 0]
        results.append(biased_attention(q, keys[i], values[i], own, qk_scale))
    return written_first(results, out)


def paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    context_lens: list[int],
    mask: Tensor | None,
    q_seq_lens: list[int] | None,
    head_num: int,
    qk_scale: float,
    out: Tensor,
) -> Tensor:
    """Without qSeqLens each sequence has one query. The mask has a row for each query."""
    lengths = [1 for _ in context_lens] if q_seq_lens is None else q_seq_lens
    table, kv_heads = block_tables[: len(lengths)], key_cache.size(2)
    keys = cached(key_cache.transpose(1, 2), table, "TND", kv_heads, context_lens)
    values = cached(value_cache.transpose(1, 2), table, "TND", kv_heads, context_lens)
    results: list[Tensor] = []
    for i, q in enumerate(sequences_of(query, head_num, lengths)):
        own = None if mask is None else mask[sum(lengths[:i]) :]
        results.append(biased_attention(q, keys[i], values[i], own, qk_scale))
    return written_first(results, out)


def attended_keys(key_cache: Tensor, block_tables: Tensor, context_lens: list[int]) -> Places:
    return used_slots(key_cache.transpose(1, 2), block_tables[: len(context_lens)], context_lens)


def attended_values(value_cache: Tensor, block_tables: Tensor, context_lens: list[int]) -> Places:
    return attended_keys(value_cache, block_tables, context_lens)


def heads_fit(query: Tensor, head_num: int, kv_head_num: int, out: Tensor) -> None:
    """headNum is a multiple of kvHeadNum, and out has query's type."""
    require_multiple("headNum", head_num, max(kv_head_num, 1))
    require_same_type("out", out, "query", query)


def cache_is_modelled(key_cache: Tensor) -> None:
    """The 310P's cache in FRACTAL_NZ is not modelled."""
    if sim.format(key_cache) != "ND" or key_cache.dim() != 4:
        sim.not_modelled("a cache that is not [block, token, head, feature] in ND")


HEADS = "headNum: int, kvHeadNum: int, qkScale: double, out"

ROWS = [
    atb(
        "Linear",
        "x, weight, transposeA: bool, transposeB: bool, accumulator: Out",
        accumulate_product,
        dtypes={"x": HALVES, "weight": HALVES, "accumulator": ["float32"]},
        ranks={"x": [2], "weight": [2]},
    ),
    atb(
        "Rope",
        "query, key, cos, sin, rotaryCoeff: int, queryOut: Out, keyOut: Out",
        rope,
        dtypes={"query": HALVES, "key": HALVES},
        rules=[rope_is_modelled],
    ),
    atb(
        "ReshapeAndCache",
        "key, value, slotMapping, keyCacheRef: Out, valueCacheRef: Out",
        scatter_key_and_value,
        dtypes={"slotMapping": ["int32"]},
        rules=[slots_fit],
        indexed=WRITTEN_SLOTS,
    ),
    atb(
        "PagedAttention",
        "query, keyCache, valueCache, blockTables, contextLens: int[], mask: Tensor?, "
        f"qSeqLens: int[]?, {HEADS}",
        paged_attention,
        dtypes={"query": HALVES, "keyCache": HALVES, "blockTables": ["int32"]},
        rules=[heads_fit, cache_is_modelled],
        ignored={"kvHeadNum": "the cache's shape says the same"},
        indexed={"keyCache": attended_keys, "valueCache": attended_values},
    ),
    atb(
        "SelfAttention",
        f"query, key, value, mask: Tensor?, seqLen: int[], {HEADS}",
        self_attention,
        dtypes={"query": HALVES, "key": HALVES, "value": HALVES},
        rules=[heads_fit],
    ),
]
