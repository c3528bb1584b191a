"""The operator as its formula reads: one query and one key at a time, in float64.

Read this to learn what the operator does. It is slow, checks nothing, and takes index lists to
hold only keys that the mask shows. The tests hold the golden against it.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.spec.call import Call, Pool
from sparse_mla_specs.spec.signature import CAUSAL, NO_MASK


def plain_sparse_flash_mla(q: Tensor, **keywords: Any) -> tuple[Tensor, Tensor]:
    """Take the operator's arguments, and return `(attn_out, softmax_lse)` in float64."""
    call = Call(q, **keywords)
    out = torch.zeros(q.shape, dtype=torch.float64)
    lse = torch.zeros(q.shape[:-1], dtype=torch.float64)
    for sequence in range(call.batch):
        queries = _length(sequence, call.seqused_q, call.cu_seqlens_q, q.shape[1])
        for query in range(queries):
            token: tuple[int, ...] = (sequence, query)
            if call.cu_seqlens_q is not None:
                token = (int(call.cu_seqlens_q[sequence]) + query,)
            rows = [
                _key(pool, sequence, position)
                for pool in call.pools
                for position in _positions(call, pool, sequence, token, queries - 1 - query)
            ]
            if not rows:
                continue
            keys = torch.stack(rows).double()  # (keys, 512): each is also a value
            scores = call.softmax_scale * q[token].double() @ keys.T  # (heads, keys)
            lse[token] = scores.logsumexp(1)
            if call.sinks is not None:
                lse[token] = torch.logaddexp(lse[token], call.sinks.double())
            out[token] = (scores - lse[token][:, None]).exp() @ keys  # (heads, 512)
    return out, lse.unsqueeze(-3)


def _length(sequence: int, seqused: Tensor | None, cu_seqlens: Tensor | None, capacity: int) -> int:
    if seqused is not None:
        return int(seqused[sequence])
    if cu_seqlens is not None:
        return int(cu_seqlens[sequence + 1] - cu_seqlens[sequence])
    return capacity


def _positions(
    call: Call, pool: Pool, sequence: int, token: tuple[int, ...], later_queries: int
) -> list[int]:
    if pool.indices is not None:
        entries = pool.indices[token][0].tolist()
        if pool.topk_length is not None:
            entries = entries[: int(pool.topk_length[token])]
        return [entry for entry in entries if entry != -1]

    length = _length(sequence, pool.seqused, pool.cu_seqlens, call.capacity(pool))
    if pool.mask == NO_MASK:
        return list(range(length))
    if pool.name == "cmp":
        # A compressed key is visible once every token that was folded into it is.
        residual = 0 if call.cmp_residual_kv is None else int(call.cmp_residual_kv[sequence])
        tokens_seen = length * call.cmp_ratio + residual - later_queries
        return [key for key in range(length) if (key + 1) * call.cmp_ratio <= tokens_seen]
    own = length - 1 - later_queries
    left, right = (-1, 0) if pool.mask == CAUSAL else (call.ori_win_left, call.ori_win_right)
    return [
        key
        for key in range(length)
        if (left == -1 or key >= own - left) and (right == -1 or key <= own + right)
    ]


def _key(pool: Pool, sequence: int, position: int) -> Tensor:
    if pool.physical or pool.table is not None:
        page, offset = divmod(position, pool.kv.shape[1])
        if pool.table is not None and not pool.physical:
            page = int(pool.table[sequence, page])
        return pool.kv[page, offset, 0]
    if pool.cu_seqlens is not None:
        return pool.kv[int(pool.cu_seqlens[sequence]) + position, 0]
    return pool.kv[sequence, position, 0]
