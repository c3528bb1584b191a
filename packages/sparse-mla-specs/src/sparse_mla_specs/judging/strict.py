"""Holds every element, row and LSE to the error that the kernel's number formats explain.

The bounds and their reasons are in docs/sparse-mla-specs-golden.md.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from sparse_mla_specs.judging.criteria import Comparison, name_row, same_values
from sparse_mla_specs.reference.softmax import Softmax, query_groups
from sparse_mla_specs.reference.threads import share_out
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.geometry import Ints
from sparse_mla_specs.spec.selection import select_keys
from sparse_mla_specs.spec.signature import HEAD_DIM

# Of a float32 dot product, relative to the product of its vectors' norms.
SCORE_ERROR = 2**-20
# Of float32 exp, sum and log, relative to 1 + |LSE|.
LSE_ERROR = 2**-19
CHECKS = ("element", "row", "lse")
# A query with fewer keys than this says nothing of how the inputs spread the softmax.
_MANY_KEYS = 16
_FEWEST_EFFECTIVE_KEYS = 2


class Bounds(NamedTuple):
    element: Tensor
    row: Tensor
    lse: Tensor


class BoundedSoftmax(Softmax):
    """The float64 softmax, which also sums what its error bounds depend on."""

    def begin(self) -> None:
        self._peak_squares = self._mean_squares = torch.zeros_like(self.total)
        self._key_total = self._key_squares = torch.zeros_like(self.total)
        self._peak_sum = self._longest_key = torch.zeros_like(self.total[:, :1])

    def weigh(self, keys: Tensor, real: Ints) -> tuple[Tensor, Tensor]:
        weights, decay = super().weigh(keys, real)
        peaks = torch.maximum(keys.amax(-1, keepdim=True), -keys.amin(-1, keepdim=True))
        norms = keys.norm(dim=-1, keepdim=True)
        if not norms.isfinite().all():
            # An infinite value spoils its own column, and must not widen the others' bounds.
            finite = keys.nan_to_num(0, 0, 0)
            peaks, norms = finite.abs().amax(-1, keepdim=True), finite.norm(dim=-1, keepdim=True)
        squares = weights.square()
        self._peak_squares = self._peak_squares * decay**2 + squares @ peaks**2
        self._mean_squares = self._mean_squares * decay**2 + squares @ norms**2 / HEAD_DIM
        self._key_total = self._key_total * decay + weights.sum(-1, keepdim=True)
        self._key_squares = self._key_squares * decay**2 + squares.sum(-1, keepdim=True)
        self._peak_sum = self._peak_sum + peaks.sum(1, keepdim=True)
        self._longest_key = torch.maximum(self._longest_key, norms.amax(1, keepdim=True))
        return weights, decay

    def effective_keys(self) -> Tensor:
        """For each row, the number of equal weights that would be as spread as its own."""
        return (self._key_total.square() / self._key_squares)[..., 0]

    def bounds(self, out: Tensor, lse: Tensor) -> Bounds:
        """For the group that `attend` has just returned. All are 0 for an empty row."""
        out = out.nan_to_num(0, 0, 0)
        stored = torch.finfo(self.call.q.dtype)
        unit = stored.eps / 2
        largest_score = self.q.nan_to_num(0, 0, 0).norm(dim=-1, keepdim=True) * self._longest_key
        score_error = SCORE_ERROR * abs(self.call.softmax_scale) * largest_score
        weight_error = unit + score_error
        # float16 has subnormals. bfloat16 shares float32's, which hardware may flush to zero.
        smallest = stored.tiny * unit if self.call.q.dtype == torch.float16 else stored.tiny
        underflow = smallest * (1 + self._peak_sum / self.total)
        peak_spread = self._peak_squares.sqrt() / self.total
        mean_spread = self._mean_squares.sqrt() / self.total
        element = (unit + weight_error) * out.abs() + (4 * weight_error * peak_spread + underflow)
        row = (unit / 2 + weight_error) * _rms(out) + weight_error * mean_spread + underflow
        lse_bound = score_error + LSE_ERROR * (1 + lse[..., None].abs())
        empty = (lse == 0).all(-1) & (self._peak_sum.flatten() == 0)
        for bound in (element, row, lse_bound):
            bound[empty] = 0
        return Bounds(element, row, lse_bound)


def compare_strictly(call: Call, out: Tensor, lse: Tensor | None, lenient: bool) -> Comparison:
    """`out` and `lse` have the operator's shapes. `lse` is None if it was not asked for."""
    geometry, pools = select_keys(call, lenient)
    out = out.reshape(-1, call.heads, HEAD_DIM)
    lse = None if lse is None else lse.reshape(-1, call.heads, 1)
    # Rows that no query uses must be zero. The others are overwritten below.
    ratios = torch.zeros((len(CHECKS), *out.shape[:2]), dtype=torch.float64)
    ratios[0][out.ne(0).any(-1)] = math.inf
    if lse is not None:
        ratios[2][lse[..., 0] != 0] = math.inf
    spread = torch.full(out.shape[:2], math.nan, dtype=torch.float64)

    def measure(groups: Iterator[Ints]) -> None:
        softmax = BoundedSoftmax(call, pools, None)
        for queries in groups:
            tokens = torch.from_numpy(geometry.token[queries])
            want, want_lse = softmax.attend(queries)
            bounds = softmax.bounds(want, want_lse)
            spread[tokens] = softmax.effective_keys()
            error = absolute_error(out[tokens], want)
            ratios[0, tokens] = over_bound(error, bounds.element).amax(-1)
            ratios[1, tokens] = over_bound(_rms(error), bounds.row)[..., 0]
            if lse is not None:
                lse_error = absolute_error(lse[tokens], want_lse[..., None])
                ratios[2, tokens] = over_bound(lse_error, bounds.lse)[..., 0]

    share_out(query_groups(pools, call.heads), measure)
    metrics = dict(zip(CHECKS, ratios.amax((1, 2)).tolist(), strict=True))
    has_many_keys = sum(pool.reach.slots for pool in pools) >= _MANY_KEYS
    spread = spread[torch.from_numpy(geometry.token[has_many_keys])]
    if spread.isfinite().any():
        metrics["effective_keys"] = float(spread.nanmedian())
    rows = ratios.amax(0)
    if rows.max() <= 1:
        return Comparison(True, f"the worst error is {rows.max():.2f} of its bound", metrics, rows)

    token, head = divmod(int(rows.argmax()), call.heads)
    check = CHECKS[int(ratios[:, token, head].argmax())]
    (queries,) = (geometry.token == token).nonzero()
    want, want_lse = torch.zeros(HEAD_DIM), torch.zeros(1)
    bounds = Bounds(want, want_lse, want_lse)
    if len(queries):
        softmax = BoundedSoftmax(call, pools, None)
        exact = softmax.attend(queries)
        bounds = Bounds(*(bound[0, head] for bound in softmax.bounds(*exact)))
        want, want_lse = exact[0][0, head], exact[1][0, head, None]
    if check == "lse" and lse is not None:
        finding = worst_element("softmax_lse", lse[token, head], want_lse, bounds.lse)
    elif check == "row":
        error = _rms(absolute_error(out[token, head], want)).item()
        finding = f"attn_out has an RMS error of {error:.3g} (allowed: {bounds.row.item():.3g})"
    else:
        finding = worst_element("attn_out[{}]", out[token, head], want, bounds.element)
    count = f"{int((rows > 1).sum())} of {rows.numel()} rows are wrong"
    return Comparison(False, f"{name_row(call, token, head)}: {finding}; {count}", metrics, rows)


def why_inconclusive(result: Comparison) -> str | None:
    """Return why a pass under the strict criterion proves little, if it does."""
    if result.metrics.get("lists_with_a_choice") == 0:
        return "these inputs cannot tell right scores from wrong ones: every list takes all keys"
    keys = result.metrics.get("effective_keys", math.inf)
    if keys >= _FEWEST_EFFECTIVE_KEYS:
        return None
    return (
        f"these inputs cannot tell a right kernel from a wrong one: a typical softmax rests on "
        f"{keys:.1f} keys. Narrow the ranges of q and KV, or lower softmax_scale"
    )


def worst_element(label: str, got: Tensor, want: Tensor, bound: Tensor) -> str:
    at = int(over_bound(absolute_error(got, want), bound).argmax())
    values = f"is {got[at]:.7g} instead of {want[at]:.7g}"
    return f"{label.format(at)} {values} (allowed error: {bound[at]:.3g})"


def _rms(values: Tensor) -> Tensor:
    rms: Tensor = values.norm(dim=-1, keepdim=True) / math.sqrt(values.shape[-1])
    return rms


def absolute_error(got: Tensor, want: Tensor) -> Tensor:
    """NaN and infinity are no error where the inputs produce them, and infinite elsewhere."""
    error = (got.double() - want).abs_()
    if not error.sum().isfinite():
        error = error.nan_to_num_(math.inf, math.inf).masked_fill_(same_values(got, want), 0)
    return error


def over_bound(error: Tensor, bound: Tensor) -> Tensor:
    ratio = error / bound
    if ratio.sum().isnan():
        ratio = ratio.nan_to_num_(math.inf, math.inf).masked_fill_(error == 0, 0)
    return ratio
