"""A kernel's view of memory.

A pointer that comes from an argument remembers it, so none can stray unnoticed. One that was made
from a number, such as an entry in a table of addresses, is a real address that the runtime checks.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_sim import host_kernels
from acl_sim.host_kernels import Mode, View
from acl_sim.triton.errors import KernelFault

Array = NDArray[Any]
# Each argument has a window of addresses to itself, with its allocation in the middle. The windows
# lie above every real address.
FIRST_WINDOW = 1 << 60
WINDOW_BITS = 48
MIDDLE = 1 << (WINDOW_BITS - 1)
MODES = {"load": Mode.READ, "store": Mode.WRITE, "atomic": Mode.WRITE}


@dataclass(frozen=True)
class Allocation:
    argument: str
    device_address: int
    host_address: int
    size: int


def pointer_to(slot: int, offset: int) -> int:
    return FIRST_WINDOW + (slot << WINDOW_BITS) + MIDDLE + offset


class Memory:
    def __init__(self, allocations: Sequence[Allocation] = (), checks_races: bool = False) -> None:
        self._allocations = allocations
        self._checks_races = checks_races
        # By allocation, element size and action: a flag for each element.
        self._touched: dict[tuple[Allocation, int, str], Array] = {}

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

    def real_addresses(self, pointers: Array) -> Array:
        addresses = pointers.copy()
        slots = _slots(pointers)
        for slot, allocation in enumerate(self._allocations):
            addresses[slots == slot] -= np.uint64(pointer_to(slot, 0) - allocation.device_address)
        return addresses

    def report_accesses(self) -> None:
        """Tells the race checker exactly which elements of its arguments the kernel touched."""
        for _, view in self.accesses():
            host_kernels.access_now(view)

    def accesses(self) -> Iterator[tuple[str, View]]:
        for (allocation, width, action), flags in self._touched.items():
            places = np.flatnonzero(flags)
            for view in _views(allocation.device_address, places, width, MODES[action]):
                yield action, view

    def reach(self, action: str, view: View) -> int:
        """The host address of memory that is no argument."""
        return host_kernels.access_now(view)

    def _resolve(
        self, action: str, pointers: Array, mask: Array, dtype: np.dtype[Any]
    ) -> Iterator[tuple[Any, Array, Array]]:
        """For each piece of memory that is touched: the lanes, its elements, and their places."""
        remaining = np.broadcast_to(mask, pointers.shape)
        slots = _slots(pointers)
        while remaining.any():
            slot = int(slots.flat[remaining.argmax()])
            lanes = remaining & (slots == slot)
            remaining = remaining & ~lanes
            if not 0 <= slot < len(self._allocations):
                yield from _resolve_real(self, action, pointers, lanes, dtype)
                continue
            allocation = self._allocations[slot]
            offsets = (pointers[lanes] - np.uint64(pointer_to(slot, 0))).view(np.int64)
            _require_inside(action, allocation, offsets, dtype.itemsize)
            elements = _elements(allocation.host_address, allocation.size, dtype)
            places = offsets // dtype.itemsize
            if self._checks_races:
                key = (allocation, dtype.itemsize, action)
                if key not in self._touched:
                    self._touched[key] = np.zeros(len(elements), bool)
                self._touched[key][places] = True
            yield lanes, elements, places


def _slots(pointers: Array) -> Array:
    return (pointers.view(np.int64) - FIRST_WINDOW) >> WINDOW_BITS


def _elements(host_address: int, size: int, dtype: np.dtype[Any]) -> Array:
    memory = (ctypes.c_char * size).from_address(host_address)
    return np.frombuffer(memoryview(memory), dtype, size // dtype.itemsize)


def _resolve_real(
    memory: Memory, action: str, pointers: Array, lanes: Array, dtype: np.dtype[Any]
) -> Iterator[tuple[Any, Array, Array]]:
    """Asks the runtime for each run of neighbouring addresses."""
    width = dtype.itemsize
    by_address = np.argsort(pointers[lanes], kind="stable")
    addresses = pointers[lanes][by_address]
    positions = [axis[by_address] for axis in np.nonzero(lanes)]
    if (addresses % width).any():
        raise KernelFault(f"misaligned {action} of {width} bytes")
    starts = [0, *(np.flatnonzero(np.diff(addresses) > width) + 1)]
    for start, end in zip(starts, [*starts[1:], len(addresses)], strict=True):
        places = (addresses[start:end] - addresses[start]).view(np.int64) // width
        count = int(places[-1]) + 1
        try:
            host_address = memory.reach(
                action, View(int(addresses[start]), width, [count], [1], MODES[action])
            )
        except RuntimeError as error:
            raise KernelFault(f"{action} through an address that is no argument: {error}") from None
        run = tuple(axis[start:end] for axis in positions)
        yield run, _elements(host_address, count * width, dtype), places


def _views(address: int, places: Array, width: int, mode: Mode) -> list[View]:
    """Views of exactly these sorted places: one if they are evenly spaced, or one for each run."""
    firsts = np.flatnonzero(np.diff(places, prepend=-2) > 1)
    starts, lengths = places[firsts], np.diff(firsts, append=len(places))
    strides = np.unique(np.diff(starts))
    if len(strides) == 1 and len(np.unique(lengths)) == 1:
        sizes = [len(starts), int(lengths[0])]
        return [View(address + int(starts[0]) * width, width, sizes, [int(strides[0]), 1], mode)]
    runs = zip(starts.tolist(), lengths.tolist(), strict=True)
    return [View(address + start * width, width, [length], [1], mode) for start, length in runs]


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
