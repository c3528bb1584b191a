"""Symmetric torch tensors: on the GPU with the rocshmem transport, and on the CPU otherwise.

A stream of None is the current one. On a host transport, each call finishes before it returns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import rocshmem4py
from rocshmem4py import SymmetricBuffer
from rocshmem4py._arrays import block_bytes
from rocshmem4py._buffer import extents_of

if TYPE_CHECKING:
    import torch

__all__ = [
    "alltoall",
    "barrier_all",
    "broadcast",
    "create_tensor",
    "free_tensor",
    "get",
    "get_heap_bases",
    "get_peer_tensor",
    "put",
]


def _view(buffer: SymmetricBuffer, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    import torch

    if buffer._on_device:
        flat = torch.as_tensor(buffer, device="cuda")
    else:
        flat = torch.frombuffer(buffer, dtype=torch.uint8)
    tensor = flat.view(dtype).view(tuple(shape))
    vars(tensor)["_symm_buf"] = buffer
    return tensor


def _buffer_of(tensor: torch.Tensor) -> SymmetricBuffer:
    if not getattr(tensor, "__symm_tensor__", False):
        raise ValueError("this is not a symmetric tensor: make one with create_tensor()")
    buffer: SymmetricBuffer | None = vars(tensor)["_symm_buf"]
    if buffer is None:
        raise rocshmem4py.AddressError("the symmetric tensor was already freed")
    return buffer


def _handle(stream: torch.cuda.Stream | None) -> int:
    import torch

    if stream is None and rocshmem4py.transport() == "rocshmem":
        stream = torch.cuda.current_stream()
    return 0 if stream is None else int(stream.cuda_stream)


def _common_nbytes(dst: torch.Tensor, src: torch.Tensor) -> int:
    if dst.nbytes != src.nbytes:
        raise ValueError(f"dst has nbytes={dst.nbytes}, and src has nbytes={src.nbytes}")
    return src.nbytes


def create_tensor(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Collectively allocate a tensor, uninitialized. It lasts until free_tensor or finalize."""
    extents = extents_of(shape)
    tensor = _view(SymmetricBuffer(math.prod(extents) * dtype.itemsize), extents, dtype)
    vars(tensor)["__symm_tensor__"] = True
    return tensor


def free_tensor(tensor: torch.Tensor) -> None:
    """Collectively free a tensor from create_tensor."""
    _buffer_of(tensor).free()
    vars(tensor)["_symm_buf"] = None


def get_peer_tensor(tensor: torch.Tensor, peer: int) -> torch.Tensor:
    """A view of the peer's tensor, for loads and stores."""
    buffer = _buffer_of(tensor)
    theirs = rocshmem4py.rocshmem_get_peer_buffer(buffer, peer)
    return tensor if theirs is buffer else _view(theirs, tensor.shape, tensor.dtype)


def get_heap_bases(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's address on each PE as this PE maps it, or 0, as int64 on the same device."""
    import torch

    bases = rocshmem4py.rocshmem_get_heap_bases(_buffer_of(tensor))
    return torch.tensor(bases, dtype=torch.int64, device=tensor.device)


def put(
    dst: torch.Tensor, src: torch.Tensor, peer: int, stream: torch.cuda.Stream | None = None
) -> None:
    """Copy src to the symmetric dst on the peer."""
    rocshmem4py.rocshmem_putmem_on_stream(dst, src, _common_nbytes(dst, src), peer, _handle(stream))


def get(
    dst: torch.Tensor, src: torch.Tensor, peer: int, stream: torch.cuda.Stream | None = None
) -> None:
    """Copy the symmetric src on the peer to dst."""
    rocshmem4py.rocshmem_getmem_on_stream(dst, src, _common_nbytes(dst, src), peer, _handle(stream))


def barrier_all(stream: torch.cuda.Stream | None = None) -> None:
    """Complete this PE's operations, and wait for every PE."""
    rocshmem4py.rocshmem_barrier_all_on_stream(_handle(stream))


def alltoall(
    team: int, dst: torch.Tensor, src: torch.Tensor, stream: torch.cuda.Stream | None = None
) -> None:
    """Send block j of src on PE i to block i of dst on PE j."""
    block = block_bytes(_common_nbytes(dst, src), team)
    rocshmem4py.rocshmem_alltoallmem_on_stream(team, dst, src, block, _handle(stream))


def broadcast(
    team: int,
    dst: torch.Tensor,
    src: torch.Tensor,
    pe_root: int,
    stream: torch.cuda.Stream | None = None,
) -> None:
    """Copy src on the team's PE pe_root to dst on its PEs."""
    nbytes = _common_nbytes(dst, src)
    rocshmem4py.rocshmem_broadcastmem_on_stream(team, dst, src, nbytes, pe_root, _handle(stream))
