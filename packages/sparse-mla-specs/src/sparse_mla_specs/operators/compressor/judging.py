"""Holds keys and state to the error of float32 arithmetic and one final rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.judging.criteria import Comparison, same_values
from sparse_mla_specs.judging.strict import SCORE_ERROR, absolute_error, over_bound, worst_element
from sparse_mla_specs.operators.checks import wrong_form
from sparse_mla_specs.operators.compressor import golden
from sparse_mla_specs.operators.compressor.call import Chunk, CompressorCall

_FLOAT32_STEP, _FLOAT32_SUM = 2**-22, 2**-18


@torch.no_grad()
def compare_compressed(
    cmp_kv: Tensor, state_cache: Tensor | None, arguments: Mapping[str, Any]
) -> Comparison:
    """Judge the output and, unless it is None, the state. `arguments` hold the state before."""
    call = CompressorCall(**arguments)
    if problem := wrong_form("cmp_kv", cmp_kv, call.output_shape, call.x.dtype):
        return Comparison(False, problem)
    keys = cmp_kv.cpu().reshape(-1, call.dim)
    errors = torch.zeros(len(keys), 1, dtype=torch.float64)
    products, product_errors = golden.project(call), _product_errors(call)
    written = torch.zeros(call.state_cache.shape[:2], dtype=torch.bool)
    findings = []
    for chunk in call.chunks():
        state = golden.new_state(call, chunk, products)
        state_errors = product_errors[chunk.tokens.start : chunk.tokens.stop]
        state_errors = state_errors + _FLOAT32_STEP * state.abs()
        rows = slice(chunk.rows.start, chunk.rows.stop)
        want, bound = _bounded_keys(call, chunk, state, state_errors)
        errors[rows] = over_bound(absolute_error(keys[rows], want), bound).amax(1, keepdim=True)
        if (errors[rows] > 1).any():
            key = int(errors[rows].argmax())
            finding = worst_element("cmp_kv[{}]", keys[rows][key], want[key], bound[key])
            findings.append(f"batch {chunk.sequence}, key {key}: {finding}")
        if state_cache is not None:
            findings += _judge_state(call, chunk, state_cache, state, state_errors)
            written[call.state_places(chunk.sequence, chunk.positions)] = True
    if state_cache is not None:
        written[0] = False
        stray = (~same_values(state_cache, call.state_cache).all(-1) & ~written).nonzero().tolist()
        findings += [f"state_cache{place} was changed, but is no token's" for place in stray[:1]]

    metrics = {"key": float(errors.max())}
    if not findings:
        return Comparison(
            True, f"the worst error is {errors.max():.2f} of its bound", metrics, errors
        )
    count = f"{int((errors > 1).sum())} of {len(keys)} rows are wrong"
    return Comparison(False, f"{findings[0]}; {count}", metrics, errors)


def _product_errors(call: CompressorCall) -> Tensor:
    x, values, gates = (
        torch.linalg.vector_norm(rows, dim=-1, dtype=torch.float64)
        for rows in (call.x.flatten(0, -2), call.wkv, call.wgate)
    )
    return SCORE_ERROR * torch.outer(x, torch.cat([values, gates]))


def _bounded_keys(
    call: CompressorCall, chunk: Chunk, state: Tensor, state_errors: Tensor
) -> tuple[Tensor, Tensor]:
    """Carry the projections' errors through each step, to first order."""
    earlier = golden.history(call, chunk)
    values, gates = golden.windows(call, chunk, earlier, state)
    earlier_errors = _FLOAT32_STEP * earlier.nan_to_num(0, 0, 0).abs()
    value_errors, gate_errors = golden.windows(call, chunk, earlier_errors, state_errors)
    weights = gates.softmax(1)
    pooled = (weights * values).sum(1)
    shifts = 2 * gate_errors * (values - pooled[:, None]).abs()
    error = (weights * (value_errors + shifts + _FLOAT32_SUM * values.abs())).sum(1)

    size = golden.root_mean_square(pooled, call.norm_eps)
    error = error + pooled.abs() * (golden.root_mean_square(error) / size + _FLOAT32_SUM)
    want = golden.rotate(call, chunk, pooled / size * call.norm_weight)
    error = golden.rotate(call, chunk, error / size * call.norm_weight.abs(), sizes_only=True)
    stored = torch.finfo(call.x.dtype)
    # float16 has subnormals. bfloat16 shares float32's, which hardware may flush to zero.
    underflow = stored.tiny * (stored.eps if call.x.dtype == torch.float16 else 1)
    return want, error + stored.eps / 2 * (want.abs() + error) + underflow


def _judge_state(
    call: CompressorCall, chunk: Chunk, state_cache: Tensor, want: Tensor, bound: Tensor
) -> list[str]:
    """A token that no later key draws on need not be stored."""
    if not chunk.positions:
        return []
    pages, slots = call.state_places(chunk.sequence, chunk.positions)
    got = state_cache[pages, slots]
    ratios = over_bound(absolute_error(got, want), bound).amax(1)
    positions = torch.arange(chunk.positions.start, chunk.positions.stop)
    is_spent = positions < call.window_start(chunk.positions.stop)
    is_unchanged = same_values(got, call.state_cache[pages, slots]).all(1)
    ratios[(pages == 0) | (is_spent & is_unchanged)] = -math.inf
    token = int(ratios.argmax())
    if ratios[token] <= 1:
        return []
    finding = worst_element("state_cache[{}]", got[token], want[token], bound[token])
    return [f"batch {chunk.sequence}, position {positions[token]}: {finding}"]
