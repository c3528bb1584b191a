"""Symmetric memory as a Python object."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import rocshmem4py

from . import _core
from ._gpu import current_device, idle_device
from ._lifecycle import is_failure

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class SymmetricBuffer(_core._Memory):
    """size bytes of symmetric memory: a collective allocation, or else a view of ptr.

    Freeing is collective too, so garbage collection never frees. Call free(), or use a with block.
    """

    own_data = False

    def __init__(
        self, size: int, *, ptr: int | None = None, dtype: Any = None, own_data: bool = True
    ) -> None:
        if ptr is None:
            # rocSHMEM's allocator runs kernels, which must not race with others being loaded.
            # Both calls go through the package, where callers may have wrapped them.
            rocshmem4py.hip_device_synchronize()
            ptr = rocshmem4py.rocshmem_malloc(size)
        elif size < 0 or not 0 <= ptr < 2**64:
            raise OverflowError(f"size {size} or ptr {ptr} is out of range")
        super().__init__(operator.index(ptr), size)
        self.size = self.nbytes
        self._dtype = dtype
        self._device = current_device()
        self.own_data = own_data

    @property
    def dtype(self) -> Any:
        """A label for the caller's use. By default torch.uint8, or None without torch."""
        if self._dtype is not None:
            return self._dtype
        try:
            import torch
        except (ImportError, RuntimeError):
            return None
        return torch.uint8

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self._dtype = dtype

    def free(self) -> None:
        """Collectively free the memory, if this object owns it. Further calls do nothing."""
        if self._must_be_freed():
            with idle_device(self._device):
                rocshmem4py.rocshmem_free(self.ptr)
        self._freed = True

    def _must_be_freed(self) -> bool:
        return self.own_data and not self._freed and not self._outlived_job

    def get_remote_ptr(self, pe: int) -> int:
        """Where this PE can load and store the buffer of pe, or 0 if it cannot."""
        return _core.rocshmem_ptr(self, pe)

    def put(self, source_ptr: _core.Address, nelems: int, pe: int) -> None:
        """Copy nelems bytes from source_ptr into this buffer on pe."""
        _core.rocshmem_putmem(self, source_ptr, nelems, pe)

    def get(self, source_ptr: _core.Address, nelems: int, pe: int) -> None:
        """Copy nelems bytes from the symmetric source_ptr on pe into this buffer."""
        _core.rocshmem_getmem(self, source_ptr, nelems, pe)

    def numpy(self, dtype: DTypeLike = "uint8", shape: int | Sequence[int] = -1) -> NDArray[Any]:
        """A NumPy view of a host buffer."""
        import numpy as np

        return np.frombuffer(memoryview(self), dtype).reshape(shape)

    # Consumers probe for these, so each exists only on the kind of memory that it describes.
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self._on_device:
            raise AttributeError("a SymmetricBuffer in host memory has no __cuda_array_interface__")
        self._check()
        return {
            "version": 3,
            "data": (self.ptr, False),
            "typestr": "<i1",
            "shape": (self.nbytes,),
            "strides": None,
        }

    @property
    def __dlpack__(self) -> Any:
        return self._host_view("__dlpack__").__dlpack__

    @property
    def __dlpack_device__(self) -> Any:
        return self._host_view("__dlpack_device__").__dlpack_device__

    def _host_view(self, attribute: str) -> NDArray[Any]:
        if self._on_device:
            raise AttributeError(f"a SymmetricBuffer in device memory has no {attribute}")
        return self.numpy()

    def __enter__(self) -> SymmetricBuffer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # After an exception the other PEs may never come to free it, so finalize is left to.
        if error is not None and is_failure(error):
            self._freed = True
        self.free()

    def __del__(self) -> None:
        if self._must_be_freed():
            warnings.warn(
                f"{self!r} was not freed, and stays allocated until rocshmem_finalize",
                ResourceWarning,
                stacklevel=2,
            )

    def __int__(self) -> int:
        return self.ptr

    def __repr__(self) -> str:
        state = "freed" if self._freed else f"size={self.nbytes}"
        return f"SymmetricBuffer(ptr={self.ptr:#x}, {state})"


def rocshmem_create_buffer(nbytes: int) -> SymmetricBuffer:
    """Collectively allocate a SymmetricBuffer."""
    return SymmetricBuffer(nbytes)


def rocshmem_get_peer_buffer(buf: SymmetricBuffer, peer: int) -> SymmetricBuffer:
    """A view of the peer's buffer, for loads and stores."""
    address = buf.get_remote_ptr(peer)
    if peer == _core.rocshmem_my_pe():
        return buf
    if not address:
        raise _core.RocshmemError(
            f"the memory of PE {peer} is not mapped into this process: use put and get"
        )
    return SymmetricBuffer(buf.nbytes, ptr=address, own_data=False)


def rocshmem_get_heap_bases(ptr: _core.Address) -> list[int]:
    """rocshmem_ptr of the address, for each PE."""
    return [_core.rocshmem_ptr(ptr, pe) for pe in range(_core.rocshmem_n_pes())]


def extents_of(shape: int | Sequence[int]) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"shape {extents} has a negative extent")
    return extents


@contextmanager
def symmetric_array(
    shape: int | Sequence[int], dtype: DTypeLike = "float64"
) -> Iterator[NDArray[Any]]:
    """Collectively allocate a NumPy array of zeros, and free it at the end of the block."""
    import numpy as np

    if rocshmem4py.transport() == "rocshmem":
        raise NotImplementedError(
            "NumPy cannot view GPU memory: use SymmetricBuffer or interop.torch.create_tensor"
        )
    extents, element = extents_of(shape), np.dtype(dtype)
    if element.hasobject:
        raise TypeError("an array of Python objects cannot be shared with other processes")
    nbytes = math.prod(extents) * element.itemsize
    with SymmetricBuffer(nbytes, ptr=_core.rocshmem_calloc(1, max(nbytes, 1))) as buffer:
        yield buffer.numpy(element, extents)
