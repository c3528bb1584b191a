"""The vendor's two pass criteria, as the vendor applies them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.spec.call import Call

Array: TypeAlias = Tensor | NDArray[Any]

STAT_THRESHOLDS = {torch.float16: 2**-10, torch.bfloat16: 2**-7, torch.float32: 2**-13}
STAT_FLOOR = 1e-7


@dataclass(frozen=True)
class Comparison:
    """True if the output passed."""

    passed: bool
    summary: str
    metrics: dict[str, float] = field(default_factory=dict)
    row_errors: Tensor | None = field(default=None, repr=False, compare=False)
    """The error over what is allowed, as (tokens, heads), where the criterion gives it."""

    def __bool__(self) -> bool:
        return self.passed


def as_tensor(value: Array) -> Tensor:
    """View a NumPy array as a tensor. NumPy knows bfloat16 and FP8 only by name."""
    if isinstance(value, Tensor):
        return value.detach()
    array = np.asarray(value)
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if array.dtype.name == "float8_e4m3fn":
        return torch.from_numpy(array.view(np.uint8)).view(torch.float8_e4m3fn)
    return torch.from_numpy(array)


def stat_rel_err(actual: Array, golden: Array, threshold: float | None = None) -> Comparison:
    """TTK's criterion: the mean relative error under `threshold`, the largest under ten times it.

    The threshold follows `actual`'s dtype unless it is given.
    """
    got, want = as_tensor(actual).cpu(), as_tensor(golden).cpu()
    if threshold is None:
        require(got.dtype in STAT_THRESHOLDS, "threshold", f"is required for {got.dtype}")
        threshold = STAT_THRESHOLDS[got.dtype]
    if got.numel() != want.numel():
        return _different_sizes(got, want)
    wide = torch.float64 if torch.float64 in (got.dtype, want.dtype) else torch.float32
    a, g = got.to(wide).numpy().ravel(), want.to(wide).numpy().ravel()
    finite = np.isfinite(a) & np.isfinite(g)
    if stray := np.count_nonzero(~finite & (a != g) & ~(np.isnan(a) & np.isnan(g))):
        return Comparison(False, f"NaN or infinity does not match in {stray} elements")
    if not finite.any():
        return Comparison(True, "no finite element, and the others match")
    with np.errstate(over="ignore"):
        errors = np.abs(a[finite] - g[finite]) / (np.abs(g[finite]) + STAT_FLOOR)
    mean, largest = float(errors.mean()), float(errors.max())
    return Comparison(
        mean < threshold and largest < 10 * threshold,
        f"relative error: mean {mean:.2e} (limit {threshold:.2e}), "
        f"largest {largest:.2e} (limit {10 * threshold:.2e})",
        {"mean": mean, "largest": largest},
    )


def operator_tolerance(dtype: torch.dtype) -> tuple[float, float]:
    """Return (rtol, atol) for a device output of this dtype."""
    return (2**-7, 1e-4) if dtype == torch.bfloat16 else (0.005, 2.5e-5)


def operator_criterion(actual: Array, golden: Array) -> Comparison:
    """The operator's own criterion: 99.5% of the elements close, whatever the others hold."""
    got, want = as_tensor(actual).cpu(), as_tensor(golden).cpu()
    if got.numel() != want.numel():
        return _different_sizes(got, want)
    rtol, atol = operator_tolerance(got.dtype)
    a, g = got.float().numpy().ravel(), want.float().numpy().ravel()
    close = np.isclose(a, g, rtol=rtol, atol=atol, equal_nan=True)
    percent = float(np.count_nonzero(close) / close.size * 100) if close.size else 100.0
    summary = f"{percent:.4f}% of the elements are close (99.5% needed)"
    return Comparison(percent >= 99.5, summary, {"percent_close": percent})


def guarded_criterion(actual: Array, golden: Array) -> Comparison:
    """The operator's criterion, with the other 0.5% neither NaN, infinite nor wild.

    Wild is off by more than a sixteenth of the largest golden value along the last axis.
    """
    result = operator_criterion(actual, golden)
    if not result:
        return result
    want = torch.atleast_1d(as_tensor(golden).cpu().float())
    got = as_tensor(actual).cpu().float().reshape(want.shape)
    if not want.numel():
        return result
    _, atol = operator_tolerance(as_tensor(actual).dtype)
    allowed = want.nan_to_num(0, 0, 0).abs().amax(-1, keepdim=True) / 16 + atol
    wild = ~(((got - want).abs() <= allowed) | same_values(got, want))
    if not wild.any():
        return result
    first = tuple(wild.nonzero()[0].tolist())
    found = f"element {first} is {got[first]:.6g} instead of {want[first]:.6g}"
    return Comparison(False, f"{int(wild.sum())} wild elements: {found}", result.metrics)


def same_values(got: Tensor, want: Tensor) -> Tensor:
    return (got == want) | (got.isnan() & want.isnan())


def name_row(call: Call, token: int, head: int) -> str:
    """Say where a row is. `token` counts through q's storage."""
    if call.cu_seqlens_q is None:
        batch, index = divmod(token, call.q.shape[1])
    else:
        batch = int((call.cu_seqlens_q <= token).sum()) - 1
        index = token - int(call.cu_seqlens_q[batch])
    return f"batch {batch}, token {index}, head {head}"


def _different_sizes(got: Tensor, want: Tensor) -> Comparison:
    return Comparison(False, f"the output has {got.numel()} elements, the golden {want.numel()}")


CRITERIA: dict[str, Callable[[Array, Array], Comparison]] = {
    "operator": operator_criterion,
    "guarded": guarded_criterion,
    "stat_rel_err": stat_rel_err,
}
