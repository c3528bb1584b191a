"""Rules about shapes that many operators share."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, sim


def shape_of(tensor: Tensor) -> list[int]:
    return list(tensor.size())


def dim_exists(self: Tensor, dim: int) -> None:
    """dim is a dimension of self."""
    rank = max(self.dim(), 1)
    if dim < -rank or dim >= rank:
        sim.refuse(f"dim is {dim}, but self has the dimensions {-rank} to {rank - 1}")


def factors_fit(self: Tensor, mat2: Tensor) -> None:
    """The k axes of self and mat2 are equal."""
    if self.dim() == 0 or mat2.dim() == 0:
        sim.refuse("self or mat2 has no dimension, but each needs at least 1")
    elif self.size(-1) != mat2.size(max(mat2.dim() - 2, 0)):
        shapes = f"self has the shape {shape_of(self)} and mat2 {shape_of(mat2)}"
        sim.refuse(f"{shapes}, but their k axes must be equal")
