"""Which parts of a tensor a call touches, for a row's `indexed`."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, aten, sim, torch

# Each part's offset in elements, in order, and the sizes and strides that all parts share.
Places = tuple[Tensor, list[int], list[int]]


def require_within(name: str, index: Tensor, lowest: int, size: int) -> None:
    if index.numel() > 0:
        least, most = int(index.min()), int(index.max())
        if least < lowest or most >= size:
            given = least if least < lowest else most
            sim.refuse(f"{name} holds {given}, which is out of range for a size of {size}")


def places(x: Tensor, indices: list[Tensor | None]) -> Places:
    """Those of `x[indices]`, where None stands for a whole axis."""
    by_axis: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype in [torch.bool, torch.uint8]:
            for column in index.nonzero().unbind(1):
                by_axis.append(column)
        else:
            by_axis.append(index)
    offsets = torch.zeros([1], dtype=torch.int64)
    sizes: list[int] = []
    strides: list[int] = []
    for axis in range(x.dim()):
        chosen = by_axis[axis] if axis < len(by_axis) else None
        if chosen is None:
            sizes.append(x.size(axis))
            strides.append(x.stride(axis))
        else:
            if sim.is_shapes_only():  # the body, which checks them, may have been left out
                require_within("an index", chosen, -x.size(axis), x.size(axis))
            offsets = offsets + chosen.long().remainder(x.size(axis)) * x.stride(axis)
    return aten._unique2(offsets.flatten(), True)[0], sizes, strides


def along(x: Tensor, dim: int, index: Tensor | None) -> Places:
    indices: list[Tensor | None] = []
    for axis in range(x.dim()):
        indices.append(index if axis == dim % x.dim() else None)
    return places(x, indices)
