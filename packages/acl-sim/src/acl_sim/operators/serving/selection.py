"""Choosing the best: of a vocabulary for sampling, and of the keys for sparse attention."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.serving.inference import cached, unpacked
from acl_sim.operators.serving.tiling import require_between, require_same_type
from acl_sim.operators.signature import ints, op

CAUSAL = 3
EVERY_TOKEN = (1 << 63) - 1


def top_k_top_p(logits: Tensor, p: Tensor | None, k: Tensor | None) -> Tensor:
    ascending, order = torch.sort(logits, stable=True, dim=-1)
    if k is not None:
        place = (logits.size(1) - k.long()).clamp(0, logits.size(1) - 1)
        ascending.masked_fill_(ascending < ascending.gather(1, place.unsqueeze(1)), float("-inf"))
    if p is not None:
        is_rare = ascending.softmax(-1).cumsum(-1) <= 1 - p.unsqueeze(1)
        is_rare.select(1, -1).fill_(0)
        ascending.masked_fill_(is_rare, float("-inf"))
    return torch.empty_like(ascending).scatter_(1, order, ascending)


def limits_fit(logits: Tensor, p: Tensor | None, k: Tensor | None) -> None:
    """There is p or k, with a value for each row. p has the type of logits."""
    if p is None and k is None:
        sim.refuse("p and k are both null, but one is needed")
    if logits.dim() != 2:
        sim.refuse(f"logits has {logits.dim()} dimensions, but must have 2")
    if p is not None and p.dtype != logits.dtype:
        sim.refuse(f"p is {sim.dtype(p)}, but must be {sim.dtype(logits)}, as logits is")
    for limit in [p, k]:
        if limit is not None and list(limit.size()) != [logits.size(0)]:
            sim.refuse(f"p or k has the shape {limit.size()}, but must have {[logits.size(0)]}")


def lengths_in(lengths: Tensor | None) -> list[int]:
    return ints(torch.zeros([0]) if lengths is None else lengths)


def lightning_indexer(
    query: Tensor,
    key: Tensor,
    weights: Tensor,
    actual_seq_lengths_query: Tensor | None,
    actual_seq_lengths_key: Tensor | None,
    block_table: Tensor | None,
    layout_query: str,
    layout_key: str,
    sparse_count: int,
    sparse_mode: int,
    return_values: bool,
    sparse_indices_out: Tensor,
) -> tuple[Tensor, Tensor | None]:
    """Where a query sees fewer keys than are asked for, the rest is -1."""
    of_queries = lengths_in(actual_seq_lengths_query)
    queries = unpacked(query, layout_query, query.size(-2), of_queries)
    factors = unpacked(weights.unsqueeze(-1), layout_query, query.size(-2), of_queries)
    pages = key if block_table is None else key.transpose(1, 2)
    keys = cached(pages, block_table, layout_key, 1, lengths_in(actual_seq_lengths_key))
    values = torch.full([sparse_indices_out.numel() // sparse_count, sparse_count], float("-inf"))
    indices = torch.full(values.size(), -1)
    start = 0
    for i, q in enumerate(queries):
        scores = (torch.matmul(q, keys[i].transpose(1, 2)).relu() * factors[i]).sum(0)
        rows, columns = scores.size(0), scores.size(1)
        if sparse_mode == CAUSAL:
            is_ahead = torch.ones_like(scores).triu(columns - rows + 1) > 0
            scores.masked_fill_(is_ahead, float("-inf"))
        best, order = torch.sort(scores, stable=True, dim=1, descending=True)
        count = min(columns, sparse_count)
        values[start : start + rows, :count] = best[:, :count]
        indices[start : start + rows, :count] = order[:, :count]
        start += rows if layout_query == "TND" else query.size(1)
    return indices.masked_fill(values.isneginf(), -1), values if return_values else None


def indexer_fits(query: Tensor, key: Tensor) -> None:
    """query has at most 64 heads and key has one, all of 128 features and one type."""
    require_between("the head size of query", query.size(-1), 128, 128)
    require_between("the number of heads of query", query.size(-2), 1, 64)
    require_between("the number of heads of key", key.size(-2), 1, 1)
    require_same_type("key", key, "query", query)


ROWS = [
    op(
        "ApplyTopKTopP",
        "logits, p: Tensor?, k: Tensor?, out",
        top_k_top_p,
        in_float32=True,
        rules=[limits_fit],
    ),
    op(
        "LightningIndexer",
        "query, key, weights, actualSeqLengthsQueryOptional: Tensor?, "
        "actualSeqLengthsKeyOptional: Tensor?, blockTableOptional: Tensor?, "
        "layoutQueryOptional: str, layoutKeyOptional: str, sparseCount: int, sparseMode: int, "
        "preTokens: int, nextTokens: int, returnValues: bool, sparseIndicesOut: Out, "
        "sparseValuesOut: Out?",
        lightning_indexer,
        rules=[indexer_fits],
        allowed={
            "layoutQueryOptional": ["BSND", "TND"],
            "layoutKeyOptional": ["BSND", "TND", "PA_BSND"],
            "sparseMode": [0, CAUSAL],
        },
        only={"preTokens": [EVERY_TOKEN], "nextTokens": [EVERY_TOKEN]},
    ),
]
