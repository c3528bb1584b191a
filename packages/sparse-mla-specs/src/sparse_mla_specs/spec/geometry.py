"""Sequence lengths, and the range of keys that each query may see."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sparse_mla_specs.errors import ArgumentError, require
from sparse_mla_specs.spec.call import Call, MetadataCall
from sparse_mla_specs.spec.signature import CAUSAL, NO_MASK, PAGED, WINDOW
from sparse_mla_specs.spec.validation import INT32_MAX

Ints: TypeAlias = NDArray[np.int64]


def integers(tensor: Tensor) -> Ints:
    return tensor.cpu().numpy().astype(np.int64)


@dataclass(frozen=True)
class Extents:
    """For each sequence, its first row in an unpaged tensor and how many rows it uses."""

    start: Ints
    length: Ints


@dataclass(frozen=True)
class Reach:
    """For each query, the positions [lo, hi) of one pool that its mask shows."""

    extents: Extents
    lo: Ints
    hi: Ints
    slots: Ints
    """How many keys the query reads at most: the range's width, or the list slots in use."""


class Geometry:
    """One entry for each query in use, in storage order. Checks every length on the way."""

    def __init__(self, call: MetadataCall) -> None:
        self.call = call
        self.queries = _extents(call, "q")
        lengths = self.queries.length
        self.sequence: Ints = np.repeat(np.arange(call.batch), lengths)
        self.first: Ints = np.cumsum(lengths) - lengths
        self.index: Ints = np.arange(len(self.sequence)) - self.first[self.sequence]
        self.token: Ints = self.queries.start[self.sequence] + self.index
        self.reach = {name: self._reach(name) for name in call.pool_names}

    @classmethod
    def of(cls, call: Call) -> Geometry:
        """Also holds the offsets against the tensors that they point into."""
        if call.cu_seqlens_q is not None:
            end, rows = int(call.cu_seqlens_q[-1]), len(call.q)
            require(end == rows, "cu_seqlens_q", f"must end at q's {rows} rows, got {end}")
        for pool in call.pools:
            if pool.cu_seqlens is not None:
                end, rows = int(pool.cu_seqlens[-1]), len(pool.kv)
                rule = f"must end within the {rows} rows of {pool.name}_kv, got {end}"
                require(end <= rows, f"cu_seqlens_{pool.name}_kv", rule)
        return cls(MetadataCall.of(call))

    def _reach(self, pool: str) -> Reach:
        extents = _extents(self.call, f"{pool}_kv")
        length = extents.length[self.sequence]
        lo, hi = self._ori_range(length) if pool == "ori" else self._cmp_range(length)
        hi = np.clip(hi, 0, length)
        lo = np.clip(lo, 0, hi)
        topk = getattr(self.call, f"{pool}_topk")
        slots = np.minimum(hi, self._list_lengths(pool, topk)) if topk else hi - lo
        return Reach(extents, lo, hi, slots)

    def _later_queries(self) -> Ints:
        return self.queries.length[self.sequence] - 1 - self.index

    def _ori_range(self, length: Ints) -> tuple[Ints, Ints]:
        call = self.call
        position = length - 1 - self._later_queries()
        lo, hi = np.zeros_like(length), length
        if call.ori_mask_mode == CAUSAL:
            hi = position + 1
        if call.ori_mask_mode == WINDOW and call.ori_win_left != -1:
            lo = position - min(call.ori_win_left, INT32_MAX)
        if call.ori_mask_mode == WINDOW and call.ori_win_right != -1:
            hi = position + min(call.ori_win_right, INT32_MAX) + 1
        return lo, hi

    def _cmp_range(self, length: Ints) -> tuple[Ints, Ints]:
        call, ratio = self.call, self.call.cmp_ratio
        residual = np.zeros(call.batch, np.int64)
        if call.cmp_residual_kv is not None:
            residual = _vector("cmp_residual_kv", call.cmp_residual_kv, call.batch)
            check_within("cmp_residual_kv", residual, ratio - 1, "below cmp_ratio")
        if call.cmp_mask_mode == NO_MASK:
            return np.zeros_like(length), length
        uncompressed = length * ratio + residual[self.sequence]
        return np.zeros_like(length), (uncompressed - self._later_queries()) // ratio

    def _list_lengths(self, pool: str, topk: int) -> Ints:
        name = f"{pool}_topk_length"
        tensor = getattr(self.call, name)
        if tensor is None:
            return np.full_like(self.token, topk)
        stored = integers(tensor).ravel()
        require(len(stored) > self.token.max(initial=-1), name, "must have an entry for each query")
        in_use = np.zeros_like(stored)
        in_use[self.token] = stored[self.token]
        check_within(name, in_use, topk, "within the list")
        return in_use[self.token]


def _vector(name: str, tensor: Tensor, size: int) -> Ints:
    require(tensor.shape == (size,), name, f"must have shape ({size},), got {tuple(tensor.shape)}")
    return integers(tensor)


def check_within(name: str, values: Ints, limit: Ints | int, meaning: str) -> None:
    limits = np.broadcast_to(limit, values.shape)
    outside = (values < 0) | (values > limits)
    if outside.any():
        at = outside.argmax()
        rule = f"entry {at} is {values[at]}, but must be {meaning}: in [0, {limits[at]}]"
        raise ArgumentError(name, rule)


def _extents(call: MetadataCall, operand: str) -> Extents:
    """`operand` is q, ori_kv or cmp_kv."""
    offsets_name, used_name = f"cu_seqlens_{operand}", f"seqused_{operand}"
    offsets, used = getattr(call, offsets_name), getattr(call, used_name)
    if offsets is None:
        longest = getattr(call, f"max_seqlen_{operand}")
        topk: int = getattr(call, f"{operand[:3]}_topk", 0)
        unbounded = used is not None or topk > 0
        if not longest and unbounded and operand != "q":
            longest = INT32_MAX
        elif not longest and used is not None:
            longest = int(used.max())
        start = np.arange(call.batch) * longest
        capacity = np.full(call.batch, longest)
    else:
        bounds = _vector(offsets_name, offsets, call.batch + 1)
        require(bounds[0] == 0, offsets_name, f"must start at 0, got {bounds[0]}")
        start, capacity = bounds[:-1], np.diff(bounds)
        if (capacity < 0).any():
            at = (capacity < 0).argmax()
            rule = f"must not decrease, but entry {at + 1} is {bounds[at + 1]} after {bounds[at]}"
            raise ArgumentError(offsets_name, rule)
    if used is None:
        return Extents(start, capacity)
    length = _vector(used_name, used, call.batch)
    paged = operand != "q" and call.layout_kv == PAGED
    room = "block table" if paged else "storage"
    check_within(used_name, length, capacity, f"within the sequence's {room}")
    return Extents(start, length)
