"""Judges both outputs of one call."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.judging.criteria import (
    CRITERIA,
    STAT_FLOOR,
    STAT_THRESHOLDS,
    Array,
    Comparison,
    as_tensor,
    name_row,
    operator_tolerance,
    same_values,
)
from sparse_mla_specs.judging.strict import compare_strictly
from sparse_mla_specs.reference.golden import sparse_flash_mla
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.validation import check_structure


def compare(
    outputs: Sequence[Array | None],
    arguments: Mapping[str, Any],
    criterion: str = "strict",
    *,
    tile_size: int = 128,
    lenient_indices: bool = False,
) -> Comparison:
    """Judge `(attn_out, softmax_lse)` for the operator's `arguments`, `q` among them.

    "strict" bounds the error against float64. "operator", "guarded" and "stat_rel_err" hold the
    outputs against the golden, rounded in tiles of `tile_size` keys. With tiles of 512, as on
    Atlas A2 and A3, an HCA kernel may also fill the ori tile with cmp keys.
    """
    names = ("strict", *CRITERIA)
    require(criterion in names, "criterion", f"must be one of {names}, got {criterion!r}")
    call = Call(**arguments)
    check_structure(call)
    if problem := _wrong_form(outputs, call):
        return Comparison(False, problem)
    wanted = outputs if call.return_softmax_lse else outputs[:1]
    got = [as_tensor(output).cpu() for output in wanted if output is not None]
    if criterion == "strict":
        lse = got[1] if call.return_softmax_lse else None
        return compare_strictly(call, got[0], lse, lenient_indices)

    golden = partial(
        sparse_flash_mla, **arguments, tile_size=tile_size, lenient_indices=lenient_indices
    )
    result = _against_goldens(got, golden(), call, criterion)
    if not result and call.mode == "HCA" and tile_size == 512:
        return _against_goldens(got, golden(mixed_tiles=True), call, criterion) or result
    return result


def _against_goldens(
    got: Sequence[Tensor], goldens: Sequence[Tensor], call: Call, criterion: str
) -> Comparison:
    results = []
    for name, actual, golden in zip(("attn_out", "softmax_lse"), got, goldens, strict=False):
        results.append(result := CRITERIA[criterion](actual, golden))
        if not result:
            named = replace(result, summary=f"{name}: {result.summary}")
            return locate_worst(named, actual, golden, call, criterion)
    return results[0]


def _wrong_form(outputs: object, call: Call) -> str | None:
    if not isinstance(outputs, tuple | list) or len(outputs) != 2:
        return f"expected the pair (attn_out, softmax_lse), got a {type(outputs).__name__}"
    forms = [("attn_out", tuple(call.q.shape), call.q.dtype)]
    if call.return_softmax_lse:
        forms.append(("softmax_lse", call.lse_shape, torch.float32))
    for output, (name, shape, dtype) in zip(outputs, forms, strict=False):
        if not isinstance(output, Tensor | np.ndarray):
            return f"{name} is a {type(output).__name__}, not a tensor"
        tensor = as_tensor(output)
        if (tensor.shape, tensor.dtype) != (shape, dtype):
            return f"{name} is {tensor.dtype} {tuple(tensor.shape)} instead of {dtype} {shape}"
    return None


def locate_worst(
    result: Comparison, actual: Tensor, golden: Tensor, call: Call, criterion: str
) -> Comparison:
    """Add the row errors, over what the criterion allows an element, and the worst row's place."""
    rtol, atol = operator_tolerance(actual.dtype)
    if criterion == "stat_rel_err":
        rtol = 10 * STAT_THRESHOLDS[actual.dtype]
        atol = rtol * STAT_FLOOR
    got, want = actual.float(), golden.float()
    errors = ((got - want).abs() / (atol + rtol * want.abs())).nan_to_num(math.inf, math.inf)
    errors[same_values(got, want)] = 0
    rows = errors.reshape(call.q.shape[:-2].numel(), call.heads, -1).amax(-1)
    worst = name_row(call, *divmod(int(rows.argmax()), call.heads))
    return replace(result, summary=f"{result.summary}; worst at {worst}", row_errors=rows)
