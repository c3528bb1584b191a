"""Checking a product of whole numbers exactly, in the time of a few sums over its matrices."""

from __future__ import annotations

import torch

BLOCK_ROWS = 256
# With these weights every sum stays below 2**53, so float64 holds it exactly.
MOST_WEIGHT = 1000
SHOWN = 4


def wrong_elements(left: torch.Tensor, right: torch.Tensor, result: torch.Tensor) -> list[str]:
    """The first few, or none if `result` is `left @ right`. All three are on the CPU."""
    result = result.double()
    weights = torch.randint(1, MOST_WEIGHT, (2, result.shape[1]), dtype=torch.float64).T
    is_bad = (result @ weights != _times(left, _times(right, weights))).any(dim=1)
    # A sum would round a tiny fraction away.
    is_bad |= (result != result.round()).any(dim=1)
    found = []
    for row in is_bad.nonzero().flatten()[:SHOWN].tolist():
        exact = _times(right.T, left[row].double()[:, None]).flatten()
        found += [
            f"[{row}, {column}] is {float(result[row, column])!r} for {int(exact[column])}"
            for column in (result[row] != exact).nonzero().flatten()[:SHOWN].tolist()
        ]
    return found[:SHOWN]


def _times(matrix: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    return torch.cat([block.double() @ columns for block in matrix.split(BLOCK_ROWS)])
