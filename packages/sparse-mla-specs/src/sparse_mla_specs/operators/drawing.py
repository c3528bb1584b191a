"""Seeded contents for tensors of any type, and for block tables."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.inputs import Recipe
from sparse_mla_specs.generation.lengths import copy_values
from sparse_mla_specs.spec.geometry import Ints


def draw_into(
    name: str, tensor: Tensor, default: Sequence[float], recipe: Recipe, rng: np.random.Generator
) -> None:
    """Write the recipe's values, or else uniform ones from its range or the default."""
    if name in recipe.values:
        copy_values(name, tensor, recipe.values[name])
        return
    low, high = recipe.ranges.get(name, default)[:2]
    limits = (torch.finfo if tensor.is_floating_point() else torch.iinfo)(tensor.dtype)
    rule = f"its range must be in order and fit {tensor.dtype}, got {(low, high)}"
    require(limits.min <= low <= high <= limits.max, name, rule)
    unit = torch.from_numpy(rng.random(tensor.shape, dtype=np.float32))
    if tensor.is_floating_point():
        tensor.copy_(unit.sub_(0.5).mul_(2).mul_(high / 2 - low / 2).add_(high / 2 + low / 2))
    else:
        tensor.copy_(unit.mul_(high - low + 1).floor_().add_(math.ceil(low)).clamp_(max=high))


def shuffled_table(
    pool: str, owned: NDArray[np.bool_], pages: int, rng: np.random.Generator
) -> Ints:
    """Give the owned entries the last pages of the pool. The rest are 0, as in a server."""
    needed = int(np.count_nonzero(owned))
    rule = f"has {pages} pages, but the lengths need {needed} besides page 0"
    require(needed < pages, pool, rule)
    table = np.zeros(owned.shape, np.int64)
    table[owned] = pages - 1 - rng.permutation(needed)
    return table


def even_offsets(tokens: int, batch: int) -> Ints:
    return np.arange(batch + 1, dtype=np.int64) * tokens // batch
