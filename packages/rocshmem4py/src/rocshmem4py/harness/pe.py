"""What a case gets on each PE. It reaches memory by put and get only, so it suits a GPU too."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import rocshmem4py
from accel_testkit import unsupported
from accel_testkit.ranks import Rank
from rocshmem4py._launch import current_launch

from . import hip

_EFFORT = {"quick": 1, "standard": 1, "full": 10}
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


class PE(Rank):
    """`gather` and `barrier` go through the worker, and complete none of the library's calls."""

    unsupported_errors = (NotImplementedError,)

    def set_up(self) -> dict[str, Any]:
        self.right = (self.rank + 1) % self.size
        self.left = (self.rank - 1) % self.size
        # A factor for numbers of rounds.
        self.effort = _EFFORT[self.run.level]
        self.has_gpu = rocshmem4py.transport() == "rocshmem"
        self._allocations: list[int] = []
        rocshmem4py.set_hip_device_from_env()
        if current_launch().by_mpi:
            rocshmem4py.rocshmem_init()
        else:
            uid = self.gather(rocshmem4py.rocshmem_get_uniqueid() if self.rank == 0 else None)[0]
            rocshmem4py.rocshmem_init_attr(self.rank, self.size, uid)
        self._missing_atomics = self._why_no_atomics()
        return self._describe() if self.has_gpu else {}

    def _why_no_atomics(self) -> str:
        word = rocshmem4py.rocshmem_malloc(8)
        try:
            rocshmem4py.rocshmem_long_atomic_fetch(word, self.rank)
        except NotImplementedError as error:
            return str(error)
        finally:
            rocshmem4py.rocshmem_free(word)
        return ""

    def _describe(self) -> dict[str, Any]:
        gpu = hip.describe_gpu()
        return {
            "gpu": gpu,
            "backend": rocshmem4py.backend(),
            "start": "MPI" if current_launch().by_mpi else "unique ID",
            "host_atomics": not self._missing_atomics,
            "versions": {"rocshmem": rocshmem4py.__rocshmem_version__, "hip": str(gpu.pop("hip"))},
            "simulated": hip.is_stand_in(),
        }

    def tear_down(self) -> None:
        self._free_all()
        rocshmem4py.rocshmem_finalize()

    def before_case(self) -> None:
        self._free_all()  # what an unsupported case left

    def after_case(self) -> None:
        self._free_all()

    def _free_all(self) -> None:
        rocshmem4py.hip_device_synchronize()
        while self._allocations:
            rocshmem4py.rocshmem_free(self._allocations.pop())

    def require_atomics(self) -> None:
        """For a case in which only some PEs would find out, while the others wait."""
        if self._missing_atomics:
            unsupported(self._missing_atomics)

    @cached_property
    def streams(self) -> tuple[int, int]:
        return hip.create_stream(), hip.create_stream()

    def allocate(self, count: int, dtype: DTypeLike = "uint8") -> Shared:
        """Collectively allocate an array, which is freed after the case."""
        self._allocations.append(rocshmem4py.rocshmem_malloc(count * np.dtype(dtype).itemsize))
        return Shared(self._allocations[-1], dtype, count)

    def share(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Shared:
        """Allocate an array, which is filled on every PE when this returns."""
        initial = np.asarray(values, dtype)
        shared = self.allocate(initial.size, initial.dtype)
        shared.write(initial)
        self.barrier()
        return shared

    def settle(self) -> None:
        """Complete this PE's operations, and wait until all PEs have."""
        rocshmem4py.hip_device_synchronize()
        rocshmem4py.rocshmem_quiet()
        self.barrier()

    def now(self) -> tuple[int, int]:
        """The node, since only its own PEs share a clock, and the time in nanoseconds."""
        return self.node, time.monotonic_ns()

    def data(self, rank: int, count: int, dtype: DTypeLike = "uint8") -> NDArray[Any]:
        """Random bits that depend on the rank, and that every PE can work out."""
        generator = np.random.default_rng([self.seed, rank])
        return np.frombuffer(generator.bytes(count * np.dtype(dtype).itemsize), dtype).copy()

    def race(self) -> Iterator[int]:
        """Counts laps for a fixed time. A fixed number could end before the last PE has begun."""
        rocshmem4py.rocshmem_sync_all()
        seconds = _RACE_SECONDS * self.effort if self.size > 1 else 0
        end = time.monotonic() + seconds
        for lap in range(_MOST_LAPS * self.effort):
            if lap >= _FEWEST_LAPS and time.monotonic() > end:
                return
            yield lap


class TorchPE(PE):
    def set_up(self) -> dict[str, Any]:
        try:
            import torch
        except ImportError:
            unsupported("torch is not installed")
        if rocshmem4py.transport() == "rocshmem":
            if not (torch.version.hip and torch.cuda.is_available()):
                unsupported(f"torch {torch.__version__} has no ROCm device")
            torch.cuda.set_device(self.local_rank)
        self.torch = torch
        return super().set_up()


def difference(
    actual: ArrayLike, wanted: ArrayLike, where: Callable[[int], str] = "at {}".format
) -> str:
    """Empty if there is none. It compares bits, so NaN equals NaN and -0.0 differs from 0.0."""
    found = np.atleast_1d(actual)
    right = np.atleast_1d(np.asarray(wanted, found.dtype))
    if found.shape != right.shape:
        return f"{found.size} values, not {right.size}"
    bits = f"u{found.itemsize}"
    wrong = np.flatnonzero(found.view(bits) != right.view(bits))
    if not wrong.size:
        return ""
    first = int(wrong[0])
    return (
        f"{wrong.size} of {found.size} values are wrong. "
        f"The first, {where(first)}, is {found[first]}, not {right[first]}"
    )


def expect(
    actual: ArrayLike, wanted: ArrayLike, what: str, where: Callable[[int], str] = "at {}".format
) -> None:
    if problem := difference(actual, wanted, where):
        raise AssertionError(f"{what}: {problem}")
