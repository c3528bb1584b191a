"""score[key] = key scale * sum over heads of (weight * query scale * ReLU(query . key))."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparse_mla_specs.operators.indexer.call import INDEX_DIM, IndexerCall, Request

# Their products, for 64 heads, stay in L2 between the two steps.
_QUERIES_AT_ONCE, _KEYS_AT_ONCE = 8, 384


class IndexKeys(NamedTuple):
    values: Tensor
    scales: Tensor


class Queries(NamedTuple):
    """Some neighbouring queries of one sequence."""

    tokens: slice
    values: Tensor
    """(queries, heads, 128)"""
    weights: Tensor
    """(queries, 1, heads), with the query's scale in them."""
    visible: list[int]
    keys: IndexKeys


def quant_lightning_indexer(query: Tensor, *others: Any, **keywords: Any) -> tuple[Tensor, Tensor]:
    """Take the operator's arguments, and return each query's best keys, best first.

    A list is filled up with -1. The second output is empty, as the operator's is.
    """
    call = IndexerCall(query, *others, **keywords)
    indices = torch.full(call.output_shape, -1, dtype=torch.int32)
    lists = indices.view(-1, call.sparse_count)
    for queries in query_blocks(call, torch.float32):
        scores = weighted_scores(queries, queries.weights)[:, 0]
        for chosen, row, visible in zip(
            lists[queries.tokens], scores, queries.visible, strict=True
        ):
            count = min(visible, call.sparse_count)
            chosen[:count] = row[:visible].topk(count).indices
    return indices, torch.empty(0)


def weighted_scores(queries: Queries, weights: Tensor) -> Tensor:
    """Return (queries, sets, keys) for `weights` of (queries, sets, heads)."""
    count, heads, _ = queries.values.shape
    width = max(queries.visible)
    rows = queries.values.reshape(-1, INDEX_DIM)
    scores = rows.new_empty(count, weights.shape[1], width)
    buffer = rows.new_empty(len(rows) * _KEYS_AT_ONCE)
    for start in range(0, width, _KEYS_AT_ONCE):
        stop = min(start + _KEYS_AT_ONCE, width)
        products = buffer[: len(rows) * (stop - start)].view(len(rows), -1)
        torch.mm(rows, queries.keys.values[start:stop].T, out=products).relu_()
        scores[..., start:stop] = weights @ products.view(count, heads, -1)
    return scores.mul_(queries.keys.scales[:width])


def query_blocks(call: IndexerCall, dtype: torch.dtype) -> Iterator[Queries]:
    heads = call.query.shape[-2]
    values = call.query.detach().reshape(-1, heads, INDEX_DIM)
    weights = call.weights.detach().reshape(-1, 1, heads)
    scales = call.query_dequant_scale.detach().reshape(-1, 1, heads)
    for request in call.requests():
        keys = _gather_keys(call, request, dtype)
        for start in range(0, len(request.visible), _QUERIES_AT_ONCE):
            visible = request.visible[start : start + _QUERIES_AT_ONCE].tolist()
            first = request.first_token + start
            tokens = slice(first, first + len(visible))
            scaled = weights[tokens].to(dtype) * scales[tokens].to(dtype)
            yield Queries(tokens, values[tokens].to(dtype), scaled, visible, keys)


def _gather_keys(call: IndexerCall, request: Request, dtype: torch.dtype) -> IndexKeys:
    pages = torch.from_numpy(request.pages)
    # Not every torch can index FP8 tensors.
    values = call.key.detach().view(torch.int8)[pages].view(call.key.dtype)
    scales = call.key_dequant_scale.detach()[pages]
    return IndexKeys(values.to(dtype).view(-1, INDEX_DIM), scales.to(dtype).flatten())
