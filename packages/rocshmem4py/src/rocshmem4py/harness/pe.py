"""What a case gets on each PE. It reaches memory by put and get only, so it suits a GPU too."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import rocshmem4py

from .messages import Gather

_RACE_SECONDS = 0.01
_FEWEST_LAPS = 8
_MOST_LAPS = 20_000


class Shared:
    """A one-dimensional symmetric array."""

    def __init__(self, address: int, dtype: DTypeLike, count: int) -> None:
        self.address = address
        self.dtype = np.dtype(dtype)
        self.count = count
        self.nbytes = count * self.dtype.itemsize

    def at(self, index: int) -> int:
        return self.address + index * self.dtype.itemsize

    def read(self, pe: int | None = None) -> NDArray[Any]:
        values = np.empty(self.count, self.dtype)
        source_pe = rocshmem4py.rocshmem_my_pe() if pe is None else pe
        rocshmem4py.rocshmem_getmem(values, self.address, self.nbytes, source_pe)
        return values

    def write(self, values: ArrayLike, pe: int | None = None) -> None:
        source = np.ascontiguousarray(np.broadcast_to(np.asarray(values, self.dtype), self.count))
        dest_pe = rocshmem4py.rocshmem_my_pe() if pe is None else pe
        rocshmem4py.rocshmem_putmem(self.address, source, self.nbytes, dest_pe)
        rocshmem4py.rocshmem_quiet()

    def typed(self) -> Any:
        """An argument for the calls that take their size and type from it."""
        if rocshmem4py.transport() != "rocshmem":
            view = rocshmem4py.SymmetricBuffer(self.nbytes, ptr=self.address, own_data=False)
            return view.numpy(self.dtype)
        layout = {"data": (self.address, False), "typestr": self.dtype.str, "shape": (self.count,)}
        return SimpleNamespace(__cuda_array_interface__=layout)


class PE:
    def __init__(self, channel: Connection, seed: int, effort: int) -> None:
        self.rank = rocshmem4py.rocshmem_my_pe()
        self.size = rocshmem4py.rocshmem_n_pes()
        self.right = (self.rank + 1) % self.size
        self.left = (self.rank - 1) % self.size
        self.effort = effort
        """A factor for numbers of rounds, which the level sets."""
        self._channel = channel
        self._seed = seed
        self._allocations: list[int] = []

    def share(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Shared:
        """Collectively allocate an array, which is filled on every PE when this returns."""
        initial = np.asarray(values, dtype)
        self._allocations.append(rocshmem4py.rocshmem_malloc(initial.nbytes))
        shared = Shared(self._allocations[-1], initial.dtype, initial.size)
        shared.write(initial)
        self.meet()
        return shared

    def free_all(self) -> None:
        rocshmem4py.hip_device_synchronize()
        while self._allocations:
            rocshmem4py.rocshmem_free(self._allocations.pop())

    def gather(self, value: Any, to_all: bool = True) -> list[Any]:
        """Every PE's value. It travels through the worker, not through the library."""
        self._channel.send(Gather(value, to_all))
        return list(self._channel.recv())

    def meet(self) -> None:
        """A barrier that owes nothing to the library, and completes none of its operations."""
        self.gather(None)

    def settle(self) -> None:
        """Complete this PE's operations, and wait until all PEs have."""
        rocshmem4py.hip_device_synchronize()
        rocshmem4py.rocshmem_quiet()
        self.meet()

    def data(self, rank: int, count: int, dtype: DTypeLike = "uint8") -> NDArray[Any]:
        """Random bits that depend on the rank, and that every PE can work out."""
        generator = np.random.default_rng([self._seed, rank])
        return np.frombuffer(generator.bytes(count * np.dtype(dtype).itemsize), dtype).copy()

    def race(self) -> Iterator[int]:
        """Counts laps for a fixed time. A fixed number could end before the last PE has begun."""
        rocshmem4py.rocshmem_sync_all()
        end = time.monotonic() + _RACE_SECONDS * self.effort * (self.size > 1)
        for lap in range(_MOST_LAPS * self.effort):
            if lap >= _FEWEST_LAPS and time.monotonic() > end:
                return
            yield lap


def expect(
    actual: ArrayLike, wanted: ArrayLike, what: str, where: Callable[[int], str] = "at {}".format
) -> None:
    """Compares bit for bit, so NaN equals NaN and -0.0 differs from 0.0."""
    found = np.atleast_1d(actual)
    right = np.atleast_1d(np.asarray(wanted, found.dtype))
    if found.shape != right.shape:
        raise AssertionError(f"{what}: {found.size} values, not {right.size}")
    bits = f"u{found.itemsize}"
    wrong = np.flatnonzero(found.view(bits) != right.view(bits))
    if wrong.size:
        first = int(wrong[0])
        raise AssertionError(
            f"{what}: {wrong.size} of {found.size} values are wrong. "
            f"The first, {where(first)}, is {found[first]}, not {right[first]}"
        )
