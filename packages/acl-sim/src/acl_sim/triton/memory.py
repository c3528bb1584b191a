"""A kernel's view of memory. Each pointer remembers its argument, so none can stray unnoticed."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_sim.triton.errors import KernelFault

Array = NDArray[Any]
# Each argument has a window of addresses to itself, with its allocation in the middle.
WINDOW_BITS = 52
MIDDLE = 1 << (WINDOW_BITS - 1)


@dataclass(frozen=True)
class Allocation:
    argument: str
    host_address: int
    size: int

    def elements(self, dtype: np.dtype[Any]) -> Array:
        if not self.size:
            return np.empty(0, dtype)
        memory = (ctypes.c_char * self.size).from_address(self.host_address)
        return np.frombuffer(memoryview(memory), dtype, self.size // dtype.itemsize)


def pointer_to(slot: int, offset: int) -> int:
    """Window 0 is left to null pointers."""
    return ((slot + 1) << WINDOW_BITS) + MIDDLE + offset


class Memory:
    def __init__(self, allocations: Sequence[Allocation] = ()) -> None:
        self._allocations = allocations

    def load(self, pointers: Array, mask: Array, other: Array) -> Array:
        loaded = np.array(np.broadcast_to(other, pointers.shape))
        for lanes, elements, places in self._resolve("load", pointers, mask, loaded.dtype):
            loaded[lanes] = elements[places]
        return loaded

    def store(self, pointers: Array, mask: Array, values: Array) -> None:
        values = np.broadcast_to(values, pointers.shape)
        for lanes, elements, places in self._resolve("store", pointers, mask, values.dtype):
            elements[places] = values[lanes]

    def update(
        self, pointers: Array, mask: Array, combine: Callable[..., Array], *operands: Array
    ) -> Array:
        """An atomic: lanes that share an address take turns. Returns what each lane found."""
        dtype = operands[0].dtype
        found = np.zeros(pointers.shape, dtype)
        for lanes, elements, places in self._resolve("atomic", pointers, mask, dtype):
            live = [np.broadcast_to(operand, pointers.shape)[lanes] for operand in operands]
            old = np.empty(places.shape, dtype)
            for turn in _turns(places):
                old[turn] = elements[places[turn]]
                elements[places[turn]] = combine(old[turn], *(each[turn] for each in live))
            found[lanes] = old
        return found

    def _resolve(
        self, action: str, pointers: Array, mask: Array, dtype: np.dtype[Any]
    ) -> Iterator[tuple[Array, Array, Array]]:
        """For each allocation that is touched: the lanes, its elements, and each lane's place."""
        mask = np.broadcast_to(mask, pointers.shape)
        windows = pointers >> np.uint64(WINDOW_BITS)
        remaining = mask
        while remaining.any():
            window = int(windows.flat[remaining.argmax()])
            if not 1 <= window <= len(self._allocations):
                raise KernelFault(f"out of bounds: {action} through a pointer to no argument")
            lanes = remaining & (windows == window)
            remaining = remaining & ~lanes
            allocation = self._allocations[window - 1]
            offsets = (pointers[lanes] - np.uint64(pointer_to(window - 1, 0))).view(np.int64)
            _require_inside(action, allocation, offsets, dtype.itemsize)
            yield lanes, allocation.elements(dtype), offsets // dtype.itemsize


def _require_inside(action: str, allocation: Allocation, offsets: Array, width: int) -> None:
    outside = (offsets < 0) | (offsets > allocation.size - width)
    if outside.any():
        raise KernelFault(
            f"out of bounds: {action} outside its allocation, at element "
            f"{offsets[outside][0] // width} of the {allocation.size // width} behind "
            f"{allocation.argument}"
        )
    if (offsets % width).any():
        raise KernelFault(f"misaligned {action} of {width} bytes behind {allocation.argument}")


def _turns(places: Array) -> list[Array]:
    """Groups of lanes in which no place occurs twice."""
    by_place = np.argsort(places, kind="stable")
    ordered = places[by_place]
    turn = np.arange(len(places)) - np.searchsorted(ordered, ordered)
    return np.split(by_place[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
