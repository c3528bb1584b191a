"""Attention for inference: prefill and decode, on padded, packed or paged sequences.

A sequence is a float32 [head, token, feature] tensor. The rules are the limits that the three
operators' pages in ops-transformer share.
"""

from __future__ import annotations

from collections.abc import Collection

from acl_sim.operators.general.attention import (
    ALL_MASK,
    BAND,
    COMPRESSED_MASK,
    by_head,
    optional,
    softmax_of,
)
from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.row.model import Function
from acl_sim.operators.row.places import Places, along, places
from acl_sim.operators.row.shapes import shape_of
from acl_sim.operators.serving.tiling import PAGED, refuse
from acl_sim.operators.signature import ABSENT, Kernels, Operator, op

PACKED = ["TND", "NTD"]
LAYOUTS = ["BNSD", "BSND", "BSH", "TND", "NTD"]
MAX_HEAD_SIZE = 512
# BLOCK_SIZE_MAX_FOR_NO_QUANT in the tiling. Some forms take only half as much.
MAX_BLOCK_SIZE = 1024
EVERY_TOKEN = 1 << 31


def length_of(lengths: list[int], index: int) -> int:
    return lengths[0 if len(lengths) == 1 else index]


def unpacked(x: Tensor, layout: str, heads: int, lengths: list[int]) -> list[Tensor]:
    if layout in PACKED:
        tokens = x.float() if layout == "NTD" else x.float().transpose(0, 1)
        starts = lengths.copy()
        starts.insert(0, 0)
        return [tokens.narrow(1, starts[i], lengths[i] - starts[i]) for i in range(len(lengths))]
    batch = list(by_head(x, layout, heads).unbind(0))
    if len(lengths) == 0:
        return batch
    return [batch[i].narrow(1, 0, length_of(lengths, i)) for i in range(len(batch))]


def cached(
    x: Tensor, table: Tensor | None, layout: str, heads: int, lengths: list[int]
) -> list[Tensor]:
    if table is None:
        return unpacked(x, layout, heads, lengths)
    pages = x.unflatten(2, [heads, -1]).transpose(1, 2) if x.dim() == 3 else x
    sequences: list[Tensor] = []
    for i, row in enumerate(table if len(lengths) == 1 else table[: len(lengths)]):
        length = length_of(lengths, i)
        used = pages.index_select(0, row.narrow(0, 0, -(-length // pages.size(-2))))
        if used.dim() == 5:  # NZ, with the features in pieces before the tokens
            used = used.transpose(2, 3).flatten(3)
        sequences.append(used.transpose(0, 1).flatten(1, 2)[:, :length].float())
    return sequences


def side_by_side(left: list[Tensor], right: list[Tensor]) -> list[Tensor]:
    return [torch.cat([left[i], right[i]], 2) for i in range(len(left))]


def packed(sequences: list[Tensor], layout: str, tokens: int) -> Tensor:
    if layout in PACKED:
        sequences = [torch.cat(sequences, 1)]
    padded = [aten.constant_pad_nd(each, [0, 0, 0, tokens - each.size(1)]) for each in sequences]
    whole = torch.stack(padded)
    if layout == "NBSD":
        return whole.transpose(0, 1)
    return whole if layout in ["BNSD", "NTD"] else whole.transpose(1, 2)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    index: int,
    scale: float,
    pre_tokens: int,
    next_tokens: int,
    sparse_mode: int,
    in_half: bool,
) -> tuple[Tensor, Tensor]:
    if k.size(1) == 0:
        nothing = q.new_zeros([q.size(0), q.size(1), v.size(2)])
        return nothing, nothing[..., :1].log()
    if mask is not None and sparse_mode <= ALL_MASK:
        mask = mask[index if mask.size(0) > 1 else 0, : q.size(1), : k.size(1)]
    group = q.size(0) // k.size(0)
    k, v = k.repeat_interleave(group, 0), v.repeat_interleave(group, 0)
    scores = torch.matmul(q, k.transpose(1, 2))
    if in_half:
        scores.copy_(scores.half())
    weights, peak, total = softmax_of(
        scores.mul_(scale), mask, pre_tokens, next_tokens, sparse_mode
    )
    return torch.matmul(weights, v), peak + total.log()


def fused_infer_attention(
    query: Tensor,
    key: list[Tensor],
    value: list[Tensor],
    atten_mask: Tensor | None,
    actual_seq_lengths: list[int] | None,
    actual_seq_lengths_kv: list[int] | None,
    block_table: Tensor | None,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    num_heads: int,
    scale_value: float,
    pre_tokens: int,
    next_tokens: int,
    input_layout: str,
    num_key_value_heads: int,
    sparse_mode: int,
    inner_precise: int,
    softmax_lse_flag: bool,
) -> tuple[Tensor, Tensor | None]:
    whole: list[int] = []
    of_keys = whole if actual_seq_lengths_kv is None else actual_seq_lengths_kv
    layout, result_layout = input_layout.split("_")[0], input_layout.split("_")[-1]
    key_heads = num_key_value_heads if num_key_value_heads else num_heads
    is_packed = layout in PACKED
    tokens = query.size(layout.find("T" if is_packed else "S"))
    is_decode = tokens == 1 and not is_packed
    of_queries = whole if actual_seq_lengths is None or is_decode else actual_seq_lengths
    # The high-performance mode keeps the scores of float16 inputs in float16.
    in_half = inner_precise % 2 == 1 and query.dtype == torch.float16
    qs = unpacked(query, layout, num_heads, of_queries)
    ks = cached(key[0], block_table, layout, key_heads, of_keys)
    vs = cached(value[0], block_table, layout, key_heads, of_keys)
    if query_rope is not None and key_rope is not None:
        qs = side_by_side(qs, unpacked(query_rope, layout, num_heads, of_queries))
        ks = side_by_side(ks, cached(key_rope, block_table, layout, key_heads, of_keys))
    mask = atten_mask
    if mask is not None and sparse_mode <= ALL_MASK:
        # A decode step has a row of the mask for each sequence, and no window.
        mask = mask.reshape([-1, 1 if is_decode else mask.size(-2), mask.size(-1)])
        sparse_mode = ALL_MASK if is_decode else sparse_mode
    results: list[Tensor] = []
    sums: list[Tensor] = []
    for i, q in enumerate(qs):
        result, log_sum = attend(
            q, ks[i], vs[i], mask, i, scale_value, pre_tokens, next_tokens, sparse_mode, in_half
        )
        results.append(result)
        sums.append(log_sum)
    log_sums = packed(sums, "TND" if is_packed else "BNSD", tokens) if softmax_lse_flag else None
    return packed(results, result_layout, tokens), log_sums


def prompt_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    atten_mask: Tensor | None,
    actual_seq_lengths: list[int] | None,
    actual_seq_lengths_kv: list[int] | None,
    num_heads: int,
    scale_value: float,
    pre_tokens: int,
    next_tokens: int,
    input_layout: str,
    num_key_value_heads: int,
    sparse_mode: int,
    inner_precise: int,
) -> Tensor:
    return fused_infer_attention(
        query,
        [key],
        [value],
        atten_mask,
        actual_seq_lengths,
        actual_seq_lengths_kv,
        None,
        None,
        None,
        num_heads,
        scale_value,
        pre_tokens,
        next_tokens,
        input_layout,
        num_key_value_heads,
        sparse_mode,
        inner_precise,
        False,
    )[0]


def incre_flash_attention(
    query: Tensor,
    key: list[Tensor],
    value: list[Tensor],
    atten_mask: Tensor | None,
    actual_seq_lengths: list[int] | None,
    block_table: Tensor | None,
    num_heads: int,
    scale_value: float,
    input_layout: str,
    num_key_value_heads: int,
    inner_precise: int,
) -> Tensor:
    return fused_infer_attention(
        query,
        key,
        value,
        atten_mask,
        None,
        actual_seq_lengths,
        block_table,
        None,
        None,
        num_heads,
        scale_value,
        EVERY_TOKEN,
        EVERY_TOKEN,
        input_layout,
        num_key_value_heads,
        0,
        inner_precise,
        False,
    )[0]


def used_slots(pages: Tensor, table: Tensor, lengths: list[int]) -> Places:
    """The tokens of a paged cache that the sequences hold. They lie along its last axis but one."""
    block_size = pages.size(-2)
    ends = torch.tensor(lengths).unsqueeze(1)
    held = (torch.arange(table.size(1) * block_size) < ends).expand([table.size(0), -1]).nonzero()
    indices: list[Tensor | None] = [table[held[:, 0], held[:, 1] // block_size]]
    for _ in range(pages.dim() - 3):
        indices.append(None)
    indices.append(held[:, 1] % block_size)
    return places(pages, indices)


def read_keys(
    key: list[Tensor],
    block_table: Tensor | None,
    actual_seq_lengths: list[int] | None,
    actual_seq_lengths_kv: list[int] | None = None,
) -> Places:
    lengths = actual_seq_lengths if actual_seq_lengths_kv is None else actual_seq_lengths_kv
    if block_table is None or lengths is None:
        return along(key[0], 0, None)
    return used_slots(key[0], block_table, lengths)


def read_values(
    value: list[Tensor],
    block_table: Tensor | None,
    actual_seq_lengths: list[int] | None,
    actual_seq_lengths_kv: list[int] | None = None,
) -> Places:
    return read_keys(value, block_table, actual_seq_lengths, actual_seq_lengths_kv)


def heads_fit(query: Tensor, num_heads: int, num_key_value_heads: int, input_layout: str) -> None:
    """query has numHeads heads, a multiple of numKeyValueHeads, of at most 512 features."""
    layout = input_layout.split("_")[0]
    if num_heads <= 0 or (num_key_value_heads > 0 and num_heads % num_key_value_heads != 0):
        given = f"numHeads is {num_heads}"
        refuse(f"{given}, but must be a multiple of numKeyValueHeads, {num_key_value_heads}")
    if layout not in LAYOUTS or query.numel() == 0:
        return
    if query.dim() != len(layout):
        refuse(f"query has {query.dim()} dimensions, but the layout {layout} has {len(layout)}")
    if layout != "BSH" and query.size(layout.find("N")) != num_heads:
        refuse(f"numHeads is {num_heads}, but query has the shape {shape_of(query)} in {layout}")
    head_size = query.size(-1) // num_heads if layout == "BSH" else query.size(-1)
    if head_size > MAX_HEAD_SIZE:
        refuse(f"query has the head size {head_size}, but may have at most {MAX_HEAD_SIZE}")


def mask_fits(
    query: Tensor, atten_mask: Tensor | None, input_layout: str, sparse_mode: int
) -> None:
    """In sparseMode 2 to 4, the attenMask of a prefill is 2048 square."""
    layout = input_layout.split("_")[0]
    is_decode = layout not in PACKED and query.size(layout.find("S")) == 1
    if is_decode or sparse_mode <= ALL_MASK or sparse_mode > BAND or query.numel() == 0:
        return
    needs = f"sparseMode {sparse_mode} takes one of the shape {COMPRESSED_MASK}"
    if atten_mask is None:
        if layout not in PACKED:
            refuse(f"attenMask is null, but {needs}")
    elif shape_of(atten_mask)[-2:] != COMPRESSED_MASK:
        refuse(f"attenMask has the shape {shape_of(atten_mask)}, but {needs}")


def lengths_fit(
    input_layout: str, actual_seq_lengths: list[int] | None, actual_seq_lengths_kv: list[int] | None
) -> None:
    """A packed layout comes with the lengths of its queries and keys."""
    has_both = actual_seq_lengths is not None and len(actual_seq_lengths) > 0
    has_both = has_both and actual_seq_lengths_kv is not None and len(actual_seq_lengths_kv) > 0
    if input_layout.split("_")[0] in PACKED and not has_both:
        refuse(f"actualSeqLengths or actualSeqLengthsKv is null, but {input_layout} needs both")


def require_lengths(name: str, lengths: list[int] | None, batch: int, is_exact: bool) -> None:
    if lengths is None or len(lengths) == 0:
        return
    if len(lengths) != batch and (is_exact or (len(lengths) != 1 and len(lengths) < batch)):
        refuse(f"{name} has {len(lengths)} entries, but the batch has {batch} sequences")
    if min(lengths) < 0:
        refuse(f"{name} holds {min(lengths)}, but no length may be negative")


def batch_fits(
    query: Tensor,
    block_table: Tensor | None,
    actual_seq_lengths: list[int] | None,
    actual_seq_lengths_kv: list[int] | None,
    input_layout: str,
    block_size: int,
) -> None:
    """Each sequence has a length, and a row of blockTable that holds it."""
    layout = input_layout.split("_")[0]
    is_packed = layout in PACKED
    if query.numel() == 0 or layout not in LAYOUTS:
        return
    batch = query.size(0)
    if is_packed and actual_seq_lengths is not None:
        batch = len(actual_seq_lengths)
        if actual_seq_lengths != sorted(actual_seq_lengths):
            refuse(f"actualSeqLengths is {actual_seq_lengths}, but in {layout} it must not fall")
    # Before the 950, one length may stand for all even in a packed layout.
    is_exact = is_packed and sim.chip() == "950"
    require_lengths("actualSeqLengthsKv", actual_seq_lengths_kv, batch, is_exact)
    if block_table is None or actual_seq_lengths_kv is None or len(actual_seq_lengths_kv) == 0:
        return
    blocks = -(-max(actual_seq_lengths_kv[:batch]) // block_size)
    shape = shape_of(block_table)
    has_rows = len(shape) == 2 and (shape[0] == batch or (shape[0] > batch and sim.chip() != "950"))
    if not has_rows or shape[1] < blocks:
        refuse(f"blockTable has the shape {shape}, but needs [{batch}, at least {blocks}]")


def pages_fit(key: list[Tensor], block_table: Tensor | None, block_size: int) -> None:
    """blockSize is that of the paged cache, and a multiple of 16."""
    if block_table is None or len(key) == 0:
        return
    if block_size <= 0 or block_size > MAX_BLOCK_SIZE or block_size % 16 != 0:
        refuse(f"blockSize is {block_size}, but must be a multiple of 16 up to {MAX_BLOCK_SIZE}")
    if key[0].size(-2) != block_size:
        refuse(f"blockSize is {block_size}, but key has the shape {shape_of(key[0])}")


def query_is_modelled(query: Tensor, input_layout: str) -> None:
    """A quantised query is not modelled."""
    if sim.dtype(query) not in ["float16", "bfloat16", "float32"]:
        sim.not_modelled("a quantised query")
    if input_layout.split("_")[0] not in LAYOUTS:
        sim.not_modelled(f"inputLayout={input_layout}")


def cache_is_modelled(key: list[Tensor]) -> None:
    """A quantised cache and a list of caches are not modelled."""
    if len(key) != 1:
        sim.not_modelled("a list of caches")
    elif sim.dtype(key[0]) not in ["float16", "bfloat16", "float32"]:
        sim.not_modelled("a quantised cache")


MODELLED_TENSORS = ("attenMask", "blockTableOptional", "blocktable", "queryRope", "keyRope")
IGNORED = {
    "blockSize": "the cache's shape says the same",
    "actualSharedPrefixLenOptional": "only a shared prefix reads it",
    **dict.fromkeys(
        ["antiquantMode", "keyAntiquantMode", "valueAntiquantMode", "queryQuantMode"],
        "only quantised inputs read it",
    ),
    **dict.fromkeys(
        ["pseType", "qStartIdxOptional", "kvStartIdxOptional"], "only pseShift reads it"
    ),
}


def inference(name: str, signature: str, body: Function, *rules: Function) -> list[Operator]:
    types = {
        key.strip(): kind for key, _, kind in (p.partition(": ") for p in signature.split(","))
    }
    modelled = {*MODELLED_TENSORS, *(f"{each}Optional" for each in MODELLED_TENSORS)}
    only: dict[str, Collection[object]] = {
        key: ABSENT for key, kind in types.items() if kind == "Tensor?" and key not in modelled
    }
    if "sparseMode" in types:
        only["sparseMode"] = range(BAND + 1)
    ignored = {key: reason for key, reason in IGNORED.items() if key in types}
    is_paged = types["key"] == "Tensor[]"
    return op(
        name,
        signature,
        body,
        rules=[heads_fit, query_is_modelled, *rules],
        only=only,
        ignored=ignored,
        indexed={"key": read_keys, "value": read_values} if is_paged else {},
        kernels=PAGED if is_paged else Kernels(),
    )


WINDOW = (
    "numHeads: int, scaleValue: double, preTokens: int, nextTokens: int, inputLayout: str, "
    "numKeyValueHeads: int, sparseMode: int, innerPrecise: int"
)
QUANTISATION = """
    deqScale1 quantScale1 deqScale2 quantScale2 quantOffset2 antiquantScale antiquantOffset
"""
CACHE = """
    blockTable queryPaddingSize kvPaddingSize keyAntiquantScale keyAntiquantOffset
    valueAntiquantScale valueAntiquantOffset keySharedPrefix valueSharedPrefix
"""
FUSED_INPUTS = (
    f"query, key: Tensor[], value: Tensor[], {optional('pseShift attenMask')}, "
    f"{optional('actualSeqLengths actualSeqLengthsKv', 'int[]')}, {optional(QUANTISATION)}, "
    f"{optional(CACHE)}, actualSharedPrefixLenOptional: int[]?, "
    f"{optional('queryRope keyRope keyRopeAntiquantScale')}"
)
SINKS = optional("dequantScaleQuery learnableSink")
FUSED_OPTIONS = (
    f"{WINDOW}, blockSize: int, antiquantMode: int, softmaxLseFlag: bool, keyAntiquantMode: int, "
    "valueAntiquantMode: int"
)
FUSED_RESULTS = "attentionOut: Out, softmaxLse: Out?"
FUSED_RULES = (cache_is_modelled, mask_fits, lengths_fit, pages_fit, batch_fits)

ROWS = [
    inference(
        "PromptFlashAttentionV3",
        "query, key, value, pseShift: Tensor?, attenMask: Tensor?, actualSeqLengths: int[]?, "
        "actualSeqLengthsKv: int[]?, deqScale1: Tensor?, quantScale1: Tensor?, deqScale2: Tensor?, "
        f"quantScale2: Tensor?, quantOffset2: Tensor?, {WINDOW}, attentionOut: Out",
        prompt_flash_attention,
        mask_fits,
        lengths_fit,
    ),
    inference(
        "IncreFlashAttentionV4",
        "query, key: Tensor[], value: Tensor[], pseShift: Tensor?, attenMask: Tensor?, "
        "actualSeqLengths: int[]?, dequantScale1: Tensor?, quantScale1: Tensor?, "
        "dequantScale2: Tensor?, quantScale2: Tensor?, quantOffset2: Tensor?, "
        "antiquantScale: Tensor?, antiquantOffset: Tensor?, blocktable: Tensor?, "
        "kvPaddingSize: Tensor?, numHeads: int, scaleValue: double, inputLayout: str, "
        "numKeyValueHeads: int, blockSize: int, innerPrecise: int, attentionOut: Out",
        incre_flash_attention,
        cache_is_modelled,
        pages_fit,
    ),
    inference(
        "FusedInferAttentionScoreV3",
        f"{FUSED_INPUTS}, {FUSED_OPTIONS}, {FUSED_RESULTS}",
        fused_infer_attention,
        *FUSED_RULES,
    ),
    inference(
        "FusedInferAttentionScoreV4",
        f"{FUSED_INPUTS}, {SINKS}, {FUSED_OPTIONS}, queryQuantMode: int, {FUSED_RESULTS}",
        fused_infer_attention,
        *FUSED_RULES,
    ),
    inference(
        "FusedInferAttentionScoreV5",
        f"{FUSED_INPUTS}, {SINKS}, {optional('qStartIdx kvStartIdx', 'int[]')}, {FUSED_OPTIONS}, "
        f"queryQuantMode: int, pseType: int, {FUSED_RESULTS}",
        fused_infer_attention,
        *FUSED_RULES,
    ),
]
