"""Comparing tensors, with a message that says where they differ."""

from __future__ import annotations

from typing import NamedTuple

import torch


class Tolerance(NamedTuple):
    """An element may be off by `absolute + relative * |expected|`."""

    relative: float
    absolute: float


EXACT = Tolerance(0.0, 0.0)
# Room for a few roundings in each type. Types that are not listed must match exactly.
TOLERANCES = {
    torch.float64: Tolerance(1e-10, 1e-10),
    torch.float32: Tolerance(1e-5, 1e-5),
    torch.float16: Tolerance(2e-3, 2e-3),
    torch.bfloat16: Tolerance(1.6e-2, 1.6e-2),
}


def assert_close(
    actual: torch.Tensor,
    expected: torch.Tensor,
    tolerance: Tolerance | None = None,
    *,
    what: str = "result",
) -> None:
    """Shapes and dtypes must be equal, and NaN and infinity must be in the same places."""
    __tracebackhide__ = True
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise AssertionError(f"{what} is {_describe(actual)}, expected {_describe(expected)}")
    actual, expected = actual.detach().cpu(), expected.detach().cpu()
    if tolerance is None:
        tolerance = TOLERANCES.get(expected.dtype, EXACT)
    wide = torch.complex128 if expected.is_complex() else torch.float64
    got, wanted = actual.to(wide), expected.to(wide)
    if tolerance == EXACT:
        # In the tensors' own type: float64 cannot tell large integers apart.
        wrong = (actual != expected) & ~(got.isnan() & wanted.isnan())
    else:
        wrong = ~torch.isclose(got, wanted, *tolerance, equal_nan=True)
    if not wrong.any():
        return
    allowed = tolerance.absolute + tolerance.relative * wanted.abs()
    excess = ((got - wanted).abs() - allowed).nan_to_num(nan=torch.inf)
    worst = torch.where(wrong, excess, -torch.inf).argmax()
    place = tuple(int(index) for index in torch.unravel_index(worst, expected.shape))
    raise AssertionError(
        f"{what}: {int(wrong.sum())} of {wrong.numel()} elements differ; the worst is at "
        f"{list(place)}: got {actual[place].item()}, expected {expected[place].item()} "
        f"({_describe(expected)}, rtol {tolerance.relative:g}, atol {tolerance.absolute:g})"
    )


def assert_equal(actual: torch.Tensor, expected: torch.Tensor, *, what: str = "result") -> None:
    __tracebackhide__ = True
    assert_close(actual, expected, EXACT, what=what)


def _describe(tensor: torch.Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
