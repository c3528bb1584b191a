"""The blocks of work that a schedule has to cover."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from sparse_mla_specs.errors import require
from sparse_mla_specs.scheduling.schedule import Block
from sparse_mla_specs.spec.call import MetadataCall
from sparse_mla_specs.spec.chips import Chip
from sparse_mla_specs.spec.geometry import Geometry, Ints
from sparse_mla_specs.spec.signature import HEAD_DIM, LENGTH_TENSORS, NO_MASK
from sparse_mla_specs.spec.validation import (
    INT32_MAX,
    MAX_HEADS,
    check_integer,
    check_masks_and_layouts,
)

MAX_QUERIES = 2**24
_SIZES = ("max_seqlen_q", "max_seqlen_ori_kv", "max_seqlen_cmp_kv", "ori_topk", "cmp_topk")


class Workload:
    """The query blocks of all sequences in one row, each with its number of key blocks."""

    def __init__(self, call: MetadataCall, chip: Chip) -> None:
        _check(call)
        self.call, self.chip = call, chip
        geometry = Geometry(call)
        has_list = any(getattr(call, f"{pool}_topk") for pool in call.pool_names)
        self._tokens_per_block = chip.block_tokens(call.num_heads_q, has_list)
        firsts = np.flatnonzero(geometry.index % self._tokens_per_block == 0)
        self._firsts = firsts
        self._sequence = geometry.sequence[firsts]
        self._sequence_start = np.searchsorted(self._sequence, np.arange(call.batch + 1))
        self.tokens: Ints = np.diff(firsts, append=len(geometry.index))
        self.key_blocks = self._count_key_blocks(geometry)
        self.offset: Ints = np.concatenate([[0], np.cumsum(self.key_blocks)])
        self.total = int(self.offset[-1])

    def most_key_blocks(self) -> Ints:
        """The counts of a scheduler that heeds top-k lengths under mask 0 only, as CANN's may."""
        call = self.call
        if call.ori_mask_mode != NO_MASK:
            call = replace(call, ori_topk_length=None)
        if call.cmp_mask_mode != NO_MASK:
            call = replace(call, cmp_topk_length=None)
        return self._count_key_blocks(Geometry(call))

    def query_blocks(self, sequence: int) -> int:
        return int(self._sequence_start[sequence + 1] - self._sequence_start[sequence])

    def row(self, sequence: int, query_block: int) -> int:
        """Return a query block's place in the arrays."""
        return int(self._sequence_start[sequence]) + query_block

    def block(self, number: int) -> Block:
        """Return the block with this running number. `total` gives the end of all work."""
        if number == self.total:
            return Block(self.call.batch, 0, 0)
        row = int(np.searchsorted(self.offset, number, side="right")) - 1
        sequence = int(self._sequence[row])
        return Block(sequence, row - self.row(sequence, 0), number - int(self.offset[row]))

    def _count_key_blocks(self, geometry: Geometry) -> Ints:
        count = np.zeros_like(self._firsts)
        lasts = self._firsts + self.tokens - 1
        for pool, reach in geometry.reach.items():
            if getattr(self.call, f"{pool}_topk"):
                keys = np.minimum(reach.slots, reach.hi - reach.lo)
            else:
                keys = reach.hi[lasts] - reach.lo[self._firsts]
            count += -(-keys // self.chip.key_block)
        return count


def _check(call: MetadataCall) -> None:
    check_masks_and_layouts(call)
    check_integer("num_heads_q", call.num_heads_q, 1, MAX_HEADS)
    require(call.num_heads_kv == 1, "num_heads_kv", f"must be 1, got {call.num_heads_kv!r}")
    require(call.head_dim == HEAD_DIM, "head_dim", f"must be {HEAD_DIM}, got {call.head_dim!r}")
    check_integer("batch_size", call.batch_size, 0, MAX_QUERIES)
    for name in _SIZES:
        check_integer(name, getattr(call, name), 0, INT32_MAX)
    for name in LENGTH_TENSORS:
        tensor = getattr(call, name)
        holds = tensor is None or (isinstance(tensor, torch.Tensor) and tensor.dtype == torch.int32)
        require(holds, name, "must be a torch.int32 tensor")
    if call.layout_q == "TND":
        require(call.cu_seqlens_q is not None, "cu_seqlens_q", "is required when layout_q is 'TND'")
    require(call.batch > 0, "batch_size", "is required without cu_seqlens_q or seqused_q")
    if call.seqused_q is not None:
        name, queries = "seqused_q", int(call.seqused_q.cpu().sum())
    elif call.cu_seqlens_q is not None:
        name, queries = "cu_seqlens_q", int(call.cu_seqlens_q.cpu().max())
    else:
        name, queries = "max_seqlen_q", call.batch * call.max_seqlen_q
    require(queries <= MAX_QUERIES, name, f"gives {queries} queries; the limit is {MAX_QUERIES}")
