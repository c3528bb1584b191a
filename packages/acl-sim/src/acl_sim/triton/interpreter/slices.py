"""Indexing inside a block: `tl.gather`, and triton-ascend's slices and `get_element`.

A card does not check these positions, and kernels often mask such lanes later. So a read outside
the block is no error: it gives a value that spoils whatever depends on it.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl_sim.triton.errors import KernelFault
from acl_sim.triton.interpreter.builder import to_array, to_tensor
from acl_sim.triton.interpreter.memory import Array


def gather(src: Any, index: Any, axis: Any) -> Any:
    index = to_array(index).astype(np.int64)
    positions = list(np.indices(index.shape, sparse=True))
    positions[operator.index(axis)] = index
    return _read(src, positions)


def get_element(src: Any, indice: Sequence[Any]) -> Any:
    return _read(src, [np.array(operator.index(each)) for each in indice])


def extract_slice(
    ful: Any, offsets: Sequence[Any], sizes: Sequence[Any], strides: Sequence[Any]
) -> Any:
    return _read(ful, _positions(offsets, sizes, strides))


def insert_slice(
    ful: Any, sub: Any, offsets: Sequence[Any], sizes: Sequence[Any], strides: Sequence[Any]
) -> Any:
    block = to_array(ful).copy()
    positions = _positions(offsets, sizes, strides)
    if not _inside(positions, block.shape).all():
        raise KernelFault(f"out of bounds: insert_slice outside its block of {list(block.shape)}")
    block[tuple(positions)] = to_array(sub)
    return to_tensor(block, ful.dtype)


def _positions(
    offsets: Sequence[Any], sizes: Sequence[Any], strides: Sequence[Any]
) -> Sequence[Array]:
    axes = [
        operator.index(offset) + np.arange(operator.index(size)) * operator.index(stride)
        for offset, size, stride in zip(offsets, sizes, strides, strict=True)
    ]
    return np.ix_(*axes)


def _inside(positions: Sequence[Array], shape: Sequence[int]) -> Array:
    inside = np.array(True)
    for position, length in zip(positions, shape, strict=True):
        inside = inside & (position >= 0) & (position < length)
    return inside


def _read(tensor: Any, positions: Sequence[Array]) -> Any:
    block = to_array(tensor)
    inside = _inside(positions, block.shape)
    values = block[tuple(np.where(inside, position, 0) for position in positions)]
    poison = np.array(np.nan if tensor.dtype.is_floating() else 0x7F7F7F7F7F7F7F7F)
    return to_tensor(np.where(inside, values, poison.astype(block.dtype)), tensor.dtype)


FUNCTIONS = (extract_slice, gather, get_element, insert_slice)
