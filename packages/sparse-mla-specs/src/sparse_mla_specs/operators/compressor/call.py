"""The compressor's arguments, and what makes them valid."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.operators.checks import check_tensor
from sparse_mla_specs.spec.geometry import check_within, integers
from sparse_mla_specs.spec.validation import check_integer

HALVES, INTERLEAVED = 1, 2


class Chunk(NamedTuple):
    """The tokens that one sequence brings to a call."""

    sequence: int
    tokens: range
    """Its rows of x."""
    positions: range
    """Their places in the sequence."""
    rows: range
    """Its rows of the output, and of the RoPE tables."""


@dataclass(frozen=True, eq=False)
class CompressorCall:
    x: Tensor
    wkv: Tensor
    wgate: Tensor
    state_cache: Tensor
    """For each token in a page: its values, then its gates with the position term."""
    ape: Tensor
    norm_weight: Tensor
    rope_sin: Tensor
    rope_cos: Tensor
    state_block_table: Tensor
    """Page 0 stands for none: nothing is written there."""
    cu_seqlens: Tensor | None = None
    seqused: Tensor | None = None
    start_pos: Tensor | None = None
    rope_head_dim: int = 64
    cmp_ratio: int = 4
    coff: int = 1
    """2 if a key also draws on the tokens of the key before it."""
    norm_eps: float = 1e-6
    rotary_mode: int = HALVES
    cache_mode: int = 1

    def __post_init__(self) -> None:
        check_integer("cmp_ratio", self.cmp_ratio, 2, 128)
        check_integer("coff", self.coff, 1, 2)
        check_integer("rotary_mode", self.rotary_mode, HALVES, INTERLEAVED)
        require(self.cache_mode == 1, "cache_mode", "must be 1: a ring buffer is not modelled")
        require(isinstance(self.norm_eps, Real), "norm_eps", "must be a number")

        float32, int32 = (torch.float32,), (torch.int32,)
        tokens = ("B", "S") if self.cu_seqlens is None else ("T",)
        check_tensor("x", self.x, (torch.bfloat16, torch.float16), *tokens, "H")
        either = (self.x.dtype, torch.float32)
        check_tensor("norm_weight", self.norm_weight, either, "D")
        check_integer("rope_head_dim", self.rope_head_dim, 2, self.dim)
        require(self.rope_head_dim % 2 == 0, "rope_head_dim", "must be even")
        width = self.coff * self.dim
        for name in ("wkv", "wgate"):
            check_tensor(name, getattr(self, name), (self.x.dtype,), width, self.x.shape[-1])
        check_tensor("state_cache", self.state_cache, float32, "pages", "page_size", 2 * width)
        check_tensor("ape", self.ape, float32, self.cmp_ratio, width)
        batch = len(self.x) if self.cu_seqlens is None else "B"
        check_tensor("state_block_table", self.state_block_table, int32, batch, "max_pages")
        for name, extra in (("cu_seqlens", 1), ("seqused", 0), ("start_pos", 0)):
            if getattr(self, name) is not None:
                check_tensor(name, getattr(self, name), int32, self.batch + extra)
        rows = self.output_shape[:-1]
        for name in ("rope_sin", "rope_cos"):
            check_tensor(name, getattr(self, name), either, *rows, self.rope_head_dim)

    @property
    def batch(self) -> int:
        return len(self.state_block_table)

    @property
    def dim(self) -> int:
        return len(self.norm_weight)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*output_rows(self.x.shape[:-1], self.batch, self.cmp_ratio), self.dim)

    def window_start(self, position: int) -> int:
        """The first position that the key of this token draws on. It may be negative."""
        return (position // self.cmp_ratio - self.coff + 1) * self.cmp_ratio

    def chunks(self) -> list[Chunk]:
        """Also checks the contents of the lengths."""
        offsets = np.arange(self.batch + 1) * self.x.shape[1]
        if self.cu_seqlens is not None:
            offsets = integers(self.cu_seqlens)
            rises = offsets[0] == 0 and np.diff(offsets).min() >= 0 and offsets[-1] <= len(self.x)
            require(rises, "cu_seqlens", f"must rise from 0, within x's {len(self.x)} rows")
        lengths = np.diff(offsets) if self.seqused is None else integers(self.seqused)
        check_within("seqused", lengths, np.diff(offsets), "within the sequence's rows")
        starts = np.zeros_like(lengths) if self.start_pos is None else integers(self.start_pos)
        room = self.state_block_table.shape[1] * self.state_cache.shape[1]
        check_within("start_pos", starts, room - lengths, "within the block table")

        chunks, row = [], 0
        for sequence in range(self.batch):
            first, length, start = (int(each[sequence]) for each in (offsets, lengths, starts))
            if self.cu_seqlens is None:
                row = sequence * self.output_shape[1]
            keys = (start + length) // self.cmp_ratio - start // self.cmp_ratio
            tokens, positions = range(first, first + length), range(start, start + length)
            chunks.append(Chunk(sequence, tokens, positions, range(row, row + keys)))
            row += keys
        return chunks

    def state_places(self, sequence: int, positions: range) -> tuple[Tensor, Tensor]:
        """Return the page and the slot of each position."""
        pool_pages, page_size = self.state_cache.shape[:2]
        at = torch.arange(positions.start, positions.stop)
        pages = self.state_block_table[sequence, at // page_size].long()
        check_within("state_block_table", integers(pages), pool_pages - 1, "a page id")
        return pages, at % page_size


def output_rows(tokens: tuple[int, ...], batch: int, ratio: int) -> tuple[int, ...]:
    """The output's leading axes, for those of x."""
    if len(tokens) == 1:
        return (min(tokens[0], tokens[0] // ratio + batch),)
    return batch, -(-tokens[1] // ratio)
