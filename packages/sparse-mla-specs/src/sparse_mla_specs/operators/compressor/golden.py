"""key = RoPE(RMSNorm(sum over a window of softmax(x Wgate + ape) * x Wkv)), in float64."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.operators.compressor.call import INTERLEAVED, Chunk, CompressorCall


def compressor(x: Tensor, *others: Any, **keywords: Any) -> Tensor:
    """Take the operator's arguments, update `state_cache`, and return `cmp_kv`.

    Rows of the output that no key fills are 0.
    """
    call = CompressorCall(x, *others, **keywords)
    out = torch.zeros(call.output_shape, dtype=x.dtype)
    with torch.no_grad():
        products = project(call)
        for chunk in call.chunks():
            state = new_state(call, chunk, products)
            values, gates = windows(call, chunk, history(call, chunk), state)
            pooled = (gates.softmax(1) * values).sum(1)
            normed = pooled / root_mean_square(pooled, call.norm_eps) * call.norm_weight
            keys = rotate(call, chunk, normed)
            out.view(-1, call.dim)[chunk.rows.start : chunk.rows.stop] = keys
            pages, slots = call.state_places(chunk.sequence, chunk.positions)
            call.state_cache[pages[pages > 0], slots[pages > 0]] = state[pages > 0].float()
    return out


def project(call: CompressorCall) -> Tensor:
    """Return each token's values and gates, side by side."""
    x = call.x.flatten(0, -2).double()
    return torch.cat([x @ call.wkv.double().T, x @ call.wgate.double().T], 1)


def new_state(call: CompressorCall, chunk: Chunk, products: Tensor) -> Tensor:
    values, gates = products[chunk.tokens.start : chunk.tokens.stop].chunk(2, 1)
    in_group = torch.arange(chunk.positions.start, chunk.positions.stop) % call.cmp_ratio
    return torch.cat([values, gates + call.ape[in_group]], 1)


def history(call: CompressorCall, chunk: Chunk) -> Tensor:
    """Return the state of the earlier tokens in the chunk's first window."""
    first = call.window_start(chunk.positions.start)
    stored = range(max(first, 0), chunk.positions.start)
    # Before the first token there is nothing, which has no weight.
    nothing = torch.zeros(max(-first, 0), call.state_cache.shape[2], dtype=torch.float64)
    nothing[:, call.coff * call.dim :] = -math.inf
    return torch.cat([nothing, call.state_cache[call.state_places(chunk.sequence, stored)]])


def windows(call: CompressorCall, chunk: Chunk, earlier: Tensor, new: Tensor) -> tuple[Tensor, ...]:
    """Return the values and the gates, each as (keys, tokens of a window, D).

    With an overlap, a token gives its first half to the next key and its second to its own.
    """
    keys, groups = len(chunk.rows), len(chunk.rows) + call.coff - 1
    state = torch.cat([earlier, new])[: groups * call.cmp_ratio]
    state = state.view(groups, call.cmp_ratio, 2, call.coff, call.dim)
    halves = [state[half : half + keys, :, :, half] for half in range(call.coff)]
    return torch.cat(halves, 1).unbind(2)


def root_mean_square(rows: Tensor, epsilon: float = 0) -> Tensor:
    return (rows.square().mean(-1, keepdim=True) + epsilon).sqrt()


def rotate(call: CompressorCall, chunk: Chunk, keys: Tensor, sizes_only: bool = False) -> Tensor:
    """Apply RoPE to the last values of each key. With `sizes_only`, no term cancels another."""
    width, rows = call.rope_head_dim, slice(chunk.rows.start, chunk.rows.stop)
    sin, cos = (table.flatten(0, -2)[rows] for table in (call.rope_sin, call.rope_cos))
    plain, turning = keys[:, :-width], keys[:, -width:]
    if call.rotary_mode == INTERLEAVED:
        partners = torch.stack([-turning[:, 1::2], turning[:, ::2]], -1).flatten(1)
    else:
        partners = torch.cat([-turning[:, width // 2 :], turning[:, : width // 2]], 1)
    own, other = turning * cos, partners * sin
    return torch.cat([plain, own.abs() + other.abs() if sizes_only else own + other], 1)
