"""Attention for inference: prefill and decode, on padded, packed or paged sequences."""

from acl_sim.operators.attention import ATTENTION
from acl_sim.operators.random import MASKS
from acl_sim.operators.signature import Operator, op

# A sequence is a float32 [head, token, feature] tensor.
SEQUENCES = """
def length_of(lengths: List[int], index: int):
    return lengths[0 if len(lengths) == 1 else index]

def unpacked(x: Tensor, layout: str, heads: int, lengths: List[int]):
    if layout in ["TND", "NTD"]:
        assert len(lengths) > 0, "the layout " + layout + " needs the sequences' lengths"
        tokens = x.float() if layout == "NTD" else x.float().transpose(0, 1)
        starts = [0] + lengths
        return [tokens.narrow(1, starts[i], lengths[i] - starts[i]) for i in range(len(lengths))]
    batch = by_head(x, layout, heads).unbind(0)
    if len(lengths) == 0:
        return batch
    return [batch[i].narrow(1, 0, length_of(lengths, i)) for i in range(len(batch))]

def cached(x: Tensor, table: Optional[Tensor], layout: str, heads: int, lengths: List[int]):
    if table is None:
        return unpacked(x, layout, heads, lengths)
    assert x.dim() <= 4, "a paged cache in a private format is not modelled"
    assert len(lengths) > 0, "a paged cache needs the sequences' lengths"
    pages = x if x.dim() == 4 else x.unflatten(2, [heads, -1]).transpose(1, 2)
    sequences: List[Tensor] = []
    for i, row in enumerate(table):
        length = length_of(lengths, i)
        used = pages.index_select(0, row.narrow(0, 0, -(-length // pages.size(2))))
        sequences.append(used.transpose(0, 1).flatten(1, 2)[:, :length].float())
    return sequences

def side_by_side(left: List[Tensor], right: List[Tensor]):
    return [torch.cat([left[i], right[i]], 2) for i in range(len(left))]

def packed(sequences: List[Tensor], layout: str, tokens: int):
    if layout in ["TND", "NTD"]:
        sequences = [torch.cat(sequences, 1)]
    whole = torch.stack(
        [torch.constant_pad_nd(each, [0, 0, 0, tokens - each.size(1)]) for each in sequences])
    if layout == "NBSD":
        return whole.transpose(0, 1)
    return whole if layout in ["BNSD", "NTD"] else whole.transpose(1, 2)

def attend(q: Tensor, k: Tensor, v: Tensor, mask: Optional[Tensor], index: int, scale: float,
           before: int, after: int, mode: int, in_half: bool):
    if k.size(1) == 0:
        nothing = q.new_zeros([q.size(0), q.size(1), v.size(2)])
        return nothing, nothing[..., :1].log()
    if mask is not None and mode <= 1:
        mask = mask[index if mask.size(0) > 1 else 0, : q.size(1), : k.size(1)]
    group = q.size(0) // k.size(0)
    k, v = k.repeat_interleave(group, 0), v.repeat_interleave(group, 0)
    weights, peak, total = weigh(q[None], k[None], None, mask, scale, before, after, mode, in_half)
    return torch.matmul(weights[0], v), (peak + total.log())[0]

def infer(query: Tensor, key: Tensor, value: Tensor, mask: Optional[Tensor],
          query_lengths: Optional[List[int]], key_lengths: Optional[List[int]],
          table: Optional[Tensor], query_rope: Optional[Tensor], key_rope: Optional[Tensor],
          heads: int, scale: float, before: int, after: int, layouts: str, key_heads: int,
          mode: int, precision: int):
    assert key.is_floating_point(), "a quantised cache is not modelled"
    whole: List[int] = []
    of_keys = whole if key_lengths is None else key_lengths
    layout, result_layout = layouts.split("_")[0], layouts.split("_")[-1]
    key_heads = key_heads if key_heads else heads
    is_packed = layout in ["TND", "NTD"]
    tokens = query.size(layout.find("T" if is_packed else "S"))
    is_decode = tokens == 1 and not is_packed
    of_queries = whole if query_lengths is None or is_decode else query_lengths
    # The high-performance mode keeps the scores of float16 inputs in float16.
    in_half = precision % 2 == 1 and query.dtype == query.new_empty([]).half().dtype
    qs = unpacked(query, layout, heads, of_queries)
    ks = cached(key, table, layout, key_heads, of_keys)
    vs = cached(value, table, layout, key_heads, of_keys)
    if query_rope is not None and key_rope is not None:
        qs = side_by_side(qs, unpacked(query_rope, layout, heads, of_queries))
        ks = side_by_side(ks, cached(key_rope, table, layout, key_heads, of_keys))
    if mask is not None and mode <= 1:
        # A decode step has a row of the mask for each sequence, and no window.
        mask = mask.reshape([-1, 1 if is_decode else mask.size(-2), mask.size(-1)])
        mode = 1 if is_decode else mode
    results: List[Tensor] = []
    sums: List[Tensor] = []
    for i, q in enumerate(qs):
        result, log_sum = attend(q, ks[i], vs[i], mask, i, scale, before, after, mode, in_half)
        results.append(result)
        sums.append(log_sum)
    log_sums = packed(sums, "TND" if is_packed else "BNSD", tokens)
    return packed(results, result_layout, tokens), log_sums
"""
ARGUMENTS = """
    query key value mask query_lengths key_lengths table query_rope key_rope heads scale before
    after layouts key_heads mode precision
"""
# What stands in for an argument of `infer` that an operator lacks, if not None.
DEFAULTS = {
    "key": "keys[0]",
    "value": "values[0]",
    "before": "1 << 31",
    "after": "1 << 31",
    "mode": "0",
}


def refused(names: str) -> str:
    """Tensors for what is not modelled, which must be absent."""
    return ", ".join(f"refused_{name}: Tensor?" for name in names.split())


def inference(name: str, *parts: str) -> list[Operator]:
    signature = ", ".join(parts)
    names = [each.partition(":")[0].strip() for each in signature.split(",")]
    lines = [
        f'assert {each} is None, "{each.removeprefix("refused_")} is not modelled"'
        for each in names
        if each.startswith("refused_")
    ]
    if "keys" in names:
        lines.append('assert len(keys) == 1, "a list of caches is not modelled"')
    arguments = [
        each if each in names else DEFAULTS.get(each, "None") for each in ARGUMENTS.split()
    ]
    lines.append(f"result, log_sums = infer({', '.join(arguments)})")
    results = "result, log_sums if with_sums else None" if "sums" in names else "result"
    lines.append(f"return {results}")
    return op(name, signature, "\n".join(lines), uses=MASKS + ATTENTION + SEQUENCES)


CACHES = "query, keys: Tensor[], values: Tensor[]"
MASKING = f"{refused('pse_shift')}, mask: Tensor?"
LENGTHS = "query_lengths: int[]?, key_lengths: int[]?"
QUANTISED = refused("dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2")
PAGES = f"{refused('antiquant_scale antiquant_offset')}, table: Tensor?"
WINDOW = (
    "heads: int, scale: double, before: int, after: int, layouts: str, key_heads: int, mode: int,"
    "precision: int"
)
FUSED_TENSORS = (
    CACHES,
    MASKING,
    LENGTHS,
    QUANTISED,
    PAGES,
    refused("query_padding_size kv_padding_size key_antiquant_scale key_antiquant_offset"),
    refused("value_antiquant_scale value_antiquant_offset key_shared_prefix value_shared_prefix"),
    "_prefix_lengths: int[]?",
)
ROPE = f"query_rope: Tensor?, key_rope: Tensor?, {refused('key_rope_antiquant_scale')}"
SINKS = refused("dequant_scale_query learnable_sink")
FUSED_OPTIONS = (
    f"{WINDOW}, _page_size: int, _antiquant: int, with_sums: bool, _key_quant: int,"
    "_value_quant: int"
)
RESULTS = "out, sums: Out?"

ROWS = [
    inference(
        "PromptFlashAttentionV3", "query, key, value", MASKING, LENGTHS, QUANTISED, WINDOW, "out"
    ),
    inference(
        "IncreFlashAttentionV4",
        *(CACHES, MASKING, "key_lengths: int[]?", QUANTISED, PAGES, refused("kv_padding_size")),
        "heads: int, scale: double, layouts: str, key_heads: int, _page_size: int, precision: int",
        "out",
    ),
    inference("FusedInferAttentionScoreV3", *FUSED_TENSORS, ROPE, FUSED_OPTIONS, RESULTS),
    inference(
        "FusedInferAttentionScoreV4",
        *(*FUSED_TENSORS, ROPE, SINKS, FUSED_OPTIONS, "_query_quant: int", RESULTS),
    ),
    inference(
        "FusedInferAttentionScoreV5",
        *(*FUSED_TENSORS, ROPE, SINKS, "_first_query: int[]?, _first_key: int[]?"),
        *(FUSED_OPTIONS, "_query_quant: int, _bias_kind: int", RESULTS),
    ),
]
