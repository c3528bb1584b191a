"""The SIMT templates of `tl.extra.cann.extension`, which triton-ascend 3.2.0 does not have.

They follow AscendNPU-IR's template library (`SIMT*.cpp`): a lane is live while its position is
below `end_offset`; its index replaces its position along `dim`; a negative index wraps once, and a
lane whose index is still out of range is skipped.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from acl_sim.triton.builder import BUILDER, numpy_type, to_array, to_tensor
from acl_sim.triton.errors import CannotInterpret
from acl_sim.triton.memory import Array

__all__ = ["custom", "gather_out_to_ub", "index_put", "scatter_ub_to_out"]


class Tile:
    """The lanes of one call. `index` broadcasts to `shape`, and spans `dim` and `extra` more."""

    def __init__(
        self,
        pointer: Any,
        shape: Sequence[int],
        index: Array,
        boundary: Any,
        dim: int,
        strides: Iterable[Any],
        ends: Iterable[Any],
        starts: Iterable[Any],
        extra: int = 0,
    ) -> None:
        self._element = pointer.dtype.element_ty
        index = index.astype(np.int64)
        index = np.where(index < 0, index + int(boundary), index)
        self._live = np.broadcast_to((index >= 0) & (index < int(boundary)), shape)
        positions = []
        for lanes, start, end in zip(np.indices(shape, sparse=True), starts, ends, strict=True):
            positions.append(lanes + operator.index(start))
            self._live = self._live & (positions[-1] < operator.index(end))
        positions[dim : dim + 1 + extra] = [index]
        offsets = np.zeros(shape, np.int64)
        for position, stride in zip(positions, strides, strict=True):
            offsets += position * operator.index(stride)
        offsets *= numpy_type(self._element).itemsize
        self._pointers = to_array(pointer) + offsets.view(np.uint64)

    def load(self, other: Any) -> Any:
        filler = to_array(other).astype(numpy_type(self._element))
        return to_tensor(BUILDER.memory.load(self._pointers, self._live, filler), self._element)

    def store(self, value: Any) -> None:
        values = to_array(value).astype(numpy_type(self._element))
        BUILDER.memory.store(self._pointers, self._live, values)


def gather_out_to_ub(
    src: Any,
    index: Any,
    index_boundary: int,
    dim: int,
    src_stride: Sequence[Any],
    end_offset: Sequence[Any],
    start_offset: Sequence[Any],
    other: Any = None,
) -> Any:
    index = to_array(index)
    tile = Tile(src, index.shape, index, index_boundary, dim, src_stride, end_offset, start_offset)
    return tile.load(0 if other is None else other)


def scatter_ub_to_out(
    ptr: Any,
    value: Any,
    index: Any,
    index_boundary: int,
    dim: int,
    dst_stride: Sequence[Any],
    end_offset: Sequence[Any],
    start_offset: Sequence[Any],
) -> None:
    index = to_array(index)
    tile = Tile(ptr, index.shape, index, index_boundary, dim, dst_stride, end_offset, start_offset)
    tile.store(value)


def index_put(
    ptr: Any,
    index: Any,
    value: Any,
    dim: int,
    index_boundary: int,
    end_offset: Sequence[Any],
    start_offset: Sequence[Any],
    dst_stride: Sequence[Any],
) -> None:
    shape = to_array(value).shape
    if not 0 <= dim < len(shape) - 1:
        raise ValueError(f"index_put takes a dim before the last of {len(shape)}, not {dim}")
    index = _along(to_array(index).ravel(), dim, len(shape))
    Tile(ptr, shape, index, index_boundary, dim, dst_stride, end_offset, start_offset).store(value)


def custom(name: str, *arguments: Any, **named: Any) -> Any:
    if name != "__builtin_index_select":
        raise CannotInterpret(name)
    return _index_select(*arguments, **named)


def _index_select(
    src: Any,
    index: Any,
    dim: int,
    bound: int,
    end_offset: Sequence[Any],
    start_offset: Sequence[Any],
    src_stride: Sequence[Any],
    other: Any = None,
    *,
    out: Any,
) -> Any:
    shape, index = to_array(out).shape, to_array(index)
    # `start_offset` is in the source's dimensions, where all of the index's are one.
    starts = [*start_offset[:dim], *[0] * index.ndim, *start_offset[dim + 1 :]]
    spread = _along(index, dim, len(shape))
    tile = Tile(src, shape, spread, bound, dim, src_stride, end_offset, starts, index.ndim - 1)
    return tile.load(out if other is None else other)


def _along(index: Array, dim: int, rank: int) -> Array:
    return index.reshape((1,) * dim + index.shape + (1,) * (rank - dim - index.ndim))
