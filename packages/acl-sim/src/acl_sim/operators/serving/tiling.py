"""What the fused operators share. A card checks most of their rules in its tiling."""

from __future__ import annotations

from acl_sim.operators.row.facts import FAMILIES
from acl_sim.operators.row.language import Tensor, sim
from acl_sim.operators.row.model import Kernels
from acl_sim.operators.row.shapes import shape_of
from acl_sim.operators.row.sim import TILING_FAILED

# Keys and values are often interleaved by block, and the kernels follow such strides.
PAGED = Kernels(takes_views=FAMILIES)


def refuse(reason: str) -> None:
    sim.refuse(reason, TILING_FAILED)


def require_shape(name: str, x: Tensor | None, shape: list[int]) -> None:
    if x is not None and shape_of(x) != shape:
        refuse(f"{name} has the shape {shape_of(x)}, but must have {shape}")


def require_same_type(name: str, x: Tensor | None, other_name: str, other: Tensor) -> None:
    if x is not None and x.dtype != other.dtype:
        refuse(f"{name} is {sim.dtype(x)}, but must be {sim.dtype(other)}, as {other_name} is")


def require_between(name: str, value: int, lowest: int, highest: int) -> None:
    if value < lowest or value > highest:
        refuse(f"{name} is {value}, but must be from {lowest} to {highest}")


def require_multiple(name: str, value: int, step: int) -> None:
    if step <= 0 or value % step != 0:
        refuse(f"{name} is {value}, but must be a multiple of {step}")


def require_modelled_type(name: str, x: Tensor, types: list[str]) -> None:
    if sim.dtype(x) not in types:
        sim.not_modelled(f"{name} of the type {sim.dtype(x)}")
