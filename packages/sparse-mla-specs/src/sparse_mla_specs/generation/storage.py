"""Storage for pools of many GiB, of which only the rows in use cost host memory."""

from __future__ import annotations

import mmap
import sys

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.spec.selection import Keys
from sparse_mla_specs.spec.signature import HEAD_DIM

LARGE_POOL_BYTES = 2**29
_CHUNK_ELEMENTS = 2**15
# Without it, Linux refuses a mapping that is larger than the machine's memory.
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


def untouched_zeros(elements: int, dtype: torch.dtype) -> Tensor:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    memory = mmap.mmap(-1, elements * dtype.itemsize, flags=flags)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return torch.frombuffer(memory, dtype=dtype)


def whole_storage(tensor: Tensor) -> Tensor:
    return tensor.new_empty(0).set_(tensor.untyped_storage())


def is_large(pool: Tensor) -> bool:
    return pool.untyped_storage().nbytes() >= LARGE_POOL_BYTES and pool.stride(-1) == 1


def copy_with_strides(tensor: Tensor, device: torch.device) -> Tensor:
    """`Tensor.to` would close the gaps of a strided pool, and drop the poison in them."""
    storage = whole_storage(tensor).to(device, copy=True)
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def copy_rows_read(keys: Keys, device: torch.device) -> Tensor:
    """Copy the parts of a pool that some query reads. The rest of the copy is zero."""
    pool = keys.pool.kv
    source = whole_storage(pool)
    copy = _zeros(len(source), pool.dtype, device)
    addresses = keys.storage.address(keys.rows_read())
    starts = int(pool.storage_offset()) + addresses * keys.storage.view.stride(0)
    chunks = np.union1d(starts // _CHUNK_ELEMENTS, (starts + HEAD_DIM - 1) // _CHUNK_ELEMENTS)
    for chunk in chunks.tolist():
        span = slice(chunk * _CHUNK_ELEMENTS, (chunk + 1) * _CHUNK_ELEMENTS)
        copy[span].copy_(source[span])
    return copy.as_strided(pool.shape, pool.stride(), pool.storage_offset())


def copy_pages(pool: Tensor, table: Tensor, device: torch.device) -> Tensor:
    """Copy the pages that a block table names. The rest of the copy is zero."""
    source = whole_storage(pool)
    copy = _zeros(len(source), pool.dtype, device)
    page_elements = 1 + sum(
        (size - 1) * stride for size, stride in zip(pool.shape[1:], pool.stride()[1:], strict=True)
    )
    for page in table[table >= 0].unique().tolist():
        start = int(pool.storage_offset()) + page * pool.stride(0)
        copy[start : start + page_elements].copy_(source[start : start + page_elements])
    return copy.as_strided(pool.shape, pool.stride(), pool.storage_offset())


def _zeros(elements: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type == "cpu":
        return untouched_zeros(elements, dtype)
    return torch.zeros(elements, dtype=dtype, device=device)
