"""Arithmetic that is exact in every type, so that any difference from the CPU is a fault."""

from __future__ import annotations

import torch

MODULUS = 64
SHAPE = (7, 37)  # no multiple of a vector or a cache line


def draw(dtype: torch.dtype = torch.float32, shape: tuple[int, ...] = SHAPE) -> torch.Tensor:
    """Whole numbers below the modulus, on the CPU."""
    return torch.randint(MODULUS, shape).to(dtype)


def mix(left: torch.Tensor, right: torch.Tensor, salt: int) -> torch.Tensor:
    """Depends on each argument. No step exceeds 256, up to which bfloat16 counts exactly."""
    return torch.remainder(torch.add(left, right, alpha=2) + salt % MODULUS, MODULUS)


def scramble(values: torch.Tensor, salt: int) -> torch.Tensor:
    """A permutation of the values that differs for each salt."""
    return mix(values, values, salt)
