"""Judges lists by their scores: no key left out may beat a chosen one by more than rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.judging.criteria import Comparison
from sparse_mla_specs.judging.strict import SCORE_ERROR
from sparse_mla_specs.operators.checks import wrong_form
from sparse_mla_specs.operators.indexer.call import IndexerCall
from sparse_mla_specs.operators.indexer.golden import Queries, query_blocks, weighted_scores

_FLOAT32_SUM = 2**-18
_FLOAT16_UNIT, _FLOAT16_UNDERFLOW, _BFLOAT16_UNIT = 2**-11, 2**-25, 2**-8


def compare_indices(indices: Tensor, arguments: Mapping[str, Any]) -> Comparison:
    """Judge `sparse_indices`. The order within a list is free, and so is the choice among ties."""
    call = IndexerCall(**arguments)
    if problem := wrong_form("sparse_indices", indices, call.output_shape, torch.int32):
        return Comparison(False, problem)
    lists = indices.cpu().reshape(-1, call.sparse_count).long()
    errors = torch.zeros(len(lists), 1, dtype=torch.float64)
    first_finding, choices = "", 0
    for queries in query_blocks(call, torch.float64):
        scores, bounds = _bounded_scores(queries, call.query.dtype)
        for number, visible in enumerate(queries.visible):
            token = queries.tokens.start + number
            error, finding = _judge_list(
                lists[token], scores[number, :visible], bounds[number, :visible]
            )
            errors[token] = error
            choices += visible > call.sparse_count
            if error > 1 and not first_finding:
                first_finding = f"token {token}: {finding}"
    metrics = {"choice": float(errors.max()), "lists_with_a_choice": float(choices)}
    if not first_finding:
        return Comparison(
            True, f"the worst error is {errors.max():.2f} of its bound", metrics, errors
        )
    count = f"{int((errors > 1).sum())} of {len(lists)} lists are wrong"
    return Comparison(False, f"{first_finding}; {count}", metrics, errors)


def _bounded_scores(queries: Queries, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    sizes = queries.weights.abs()
    slack = _FLOAT32_SUM * sizes
    if dtype == torch.int8:
        # A2 and A3 round each head's product, and its weight, to float16.
        slack = slack + 2 * _FLOAT16_UNIT * sizes + _FLOAT16_UNDERFLOW
    scores, bounds = weighted_scores(queries, torch.cat([queries.weights, slack], 1)).unbind(1)
    if dtype == torch.int8:
        return scores, bounds.abs()
    # A 950 sums its products in float32, and ranks the scores as bfloat16.
    values, scales = (part[: scores.shape[1]] for part in queries.keys)
    query_sizes = (sizes[:, 0] * queries.values.norm(dim=-1)).sum(-1, keepdim=True)
    products = SCORE_ERROR * query_sizes * values.norm(dim=-1) * scales.abs()
    return scores, bounds.abs() + products + _BFLOAT16_UNIT * scores.abs()


def _judge_list(entries: Tensor, scores: Tensor, bounds: Tensor) -> tuple[float, str]:
    """Return the error over its bound, and what is wrong if that is above 1."""
    visible = len(scores)
    chosen, filler = entries[:visible], entries[visible:]
    if len(stray := chosen[(chosen < 0) | (chosen >= visible)]):
        return math.inf, f"the list holds {stray[0]} in place of one of its {visible} visible keys"
    if len(stray := filler[filler != -1]):
        return math.inf, f"the list holds {stray[0]} instead of -1 after its {visible} keys"
    times_chosen = torch.bincount(chosen, minlength=visible)
    if (times_chosen > 1).any():
        return math.inf, f"the list holds key {times_chosen.argmax()} more than once"
    if len(chosen) == visible:
        return 0.0, ""
    worst = chosen[(scores + bounds)[chosen].argmin()]
    best = (scores - bounds).masked_fill(times_chosen > 0, -math.inf).argmax()
    gap, allowed = scores[best] - scores[worst], bounds[best] + bounds[worst]
    error = 0.0 if gap <= 0 else float((gap / allowed).nan_to_num(math.inf, math.inf))
    return error, (
        f"key {worst} was chosen with a score of {scores[worst]:.6g}, "
        f"and key {best} left out with {scores[best]:.6g} (allowed gap: {allowed:.3g})"
    )
