"""The SIMT templates of `tl.extra.cann.extension`, which triton-ascend 3.2.0 does not have.

They follow AscendNPU-IR's template library (`SIMT*.cpp`): a lane is live while its position is
below `end_offset`; its index replaces its position along `dim`; a negative index wraps once, and a
lane whose index is still out of range is skipped.

Triton's front end calls them too, to check a kernel. It gets the checks and a value of the right
type; its output is never run.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import triton.language as tl

from acl_sim.triton.errors import CannotInterpret
from acl_sim.triton.interpreter.builder import BUILDER, numpy_type, to_array, to_tensor
from acl_sim.triton.interpreter.memory import Array

MAX_RANK = 5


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
        index = np.where(index < 0, index + operator.index(boundary), index)
        self._live = np.broadcast_to((index >= 0) & (index < operator.index(boundary)), shape)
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


def _check(pointer: Any, index: Any, dim: int, rank: int, *per_dimension: Sequence[Any]) -> None:
    if not pointer.dtype.element_ty.is_floating() or not index.dtype.is_int():
        raise TypeError(f"takes floats and integer indices, not {pointer.dtype} and {index.dtype}")
    if not 0 <= dim < rank <= MAX_RANK:
        raise ValueError(f"needs 0 <= dim < rank <= {MAX_RANK}, not dim {dim} and rank {rank}")
    if any(len(each) != rank for each in per_dimension):
        raise ValueError(f"needs one stride, start and end for each of {rank} dimensions")


def gather_out_to_ub(
    src: Any,
    index: Any,
    index_boundary: int,
    dim: int,
    src_stride: Sequence[Any],
    end_offset: Sequence[Any],
    start_offset: Sequence[Any],
    other: Any = None,
    _builder: Any = None,
) -> Any:
    dim, boundary = operator.index(dim), operator.index(index_boundary)
    _check(src, index, dim, len(index.shape), src_stride, end_offset, start_offset)
    if _builder is not BUILDER:
        return tl.full(index.shape, 0, src.dtype.element_ty, _builder=_builder)
    index = to_array(index)
    tile = Tile(src, index.shape, index, boundary, dim, src_stride, end_offset, start_offset)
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
    _builder: Any = None,
) -> None:
    dim, boundary = operator.index(dim), operator.index(index_boundary)
    _check(ptr, index, dim, len(index.shape), dst_stride, end_offset, start_offset)
    if _builder is BUILDER:
        index = to_array(index)
        tile = Tile(ptr, index.shape, index, boundary, dim, dst_stride, end_offset, start_offset)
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
    _builder: Any = None,
) -> None:
    dim, boundary = operator.index(dim), operator.index(index_boundary)
    shape = [operator.index(size) for size in value.shape]
    _check(ptr, index, dim, len(shape), dst_stride, end_offset, start_offset)
    if dim == len(shape) - 1 or shape[dim] != operator.index(index.numel):
        raise ValueError(f"needs one index for each slice of {shape}, along any dim but the last")
    if _builder is BUILDER:
        index = _along(to_array(index).ravel(), dim, len(shape))
        Tile(ptr, shape, index, boundary, dim, dst_stride, end_offset, start_offset).store(value)


def custom(name: Any, *arguments: Any, _builder: Any = None, **named: Any) -> Any:
    if (name := getattr(name, "value", name)) != "__builtin_index_select":
        raise CannotInterpret(name)
    return _index_select(*arguments, **named, builder=_builder)


def _index_select(
    src: Any,
    index: Any,
    dim: int,
    bound: Any,
    end_offset: Sequence[Any],
    start_offset: Sequence[Any],
    src_stride: Sequence[Any],
    other: Any = None,
    *,
    out: Any,
    builder: Any,
) -> Any:
    dim, extra = operator.index(dim), len(index.shape) - 1
    if len(src_stride) < 2 or extra not in (0, 1) or len(end_offset) != len(src_stride) + extra:
        raise ValueError("needs a source of rank 2 or more, and an index of rank 1 or 2")
    if not 0 <= dim < len(src_stride) == len(start_offset) <= MAX_RANK:
        raise ValueError(f"needs 0 <= dim < rank <= {MAX_RANK}, and a start for each stride")
    if builder is not BUILDER:
        return out
    shape, index = to_array(out).shape, to_array(index)
    # `start_offset` is in the source's dimensions, where all of the index's are one.
    starts = [*start_offset[:dim], *[0] * index.ndim, *start_offset[dim + 1 :]]
    spread = _along(index, dim, len(shape))
    tile = Tile(src, shape, spread, bound, dim, src_stride, end_offset, starts, extra)
    return tile.load(out if other is None else other)


def _along(index: Array, dim: int, rank: int) -> Array:
    return index.reshape((1,) * dim + index.shape + (1,) * (rank - dim - index.ndim))


INTRINSICS = (custom, gather_out_to_ub, index_put, scatter_ub_to_out)
