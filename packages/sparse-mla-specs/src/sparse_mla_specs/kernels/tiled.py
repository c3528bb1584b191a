"""A second implementation, built as the kernel is: core by core and tile by tile.

It shares no indexing or arithmetic with the golden, so that each is evidence for the other. Like
the kernel, it trusts the contents of its tensors and does only the work that `metadata` names.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparse_mla_specs.errors import ArgumentError
from sparse_mla_specs.scheduling.metadata import metadata_arguments, sparse_flash_mla_metadata
from sparse_mla_specs.scheduling.schedule import CoreWork, Merge, Schedule
from sparse_mla_specs.spec.call import Call, Pool
from sparse_mla_specs.spec.chips import Chip, find_chip
from sparse_mla_specs.spec.signature import CAUSAL, NO_MASK
from sparse_mla_specs.spec.validation import check_structure


class Query(NamedTuple):
    sequence: int
    number: int


class Partial(NamedTuple):
    """The softmax of some keys, before the division. One row for each head."""

    maximum: Tensor
    total: Tensor
    weighted: Tensor


def tiled_sparse_flash_mla(
    q: Tensor,
    *,
    chip: str = "950",
    cube_cores: int | None = None,
    release: str | None = None,
    **keywords: Any,
) -> tuple[Tensor, Tensor]:
    """Take the operator's arguments, with `metadata` built for the same chip and core count.

    If `metadata` is None or all zero, a schedule is built first. With a `release`, a call that the
    chip refuses in that release raises ArgumentError.
    """
    if release is not None:
        call = Call(q, **keywords)
        check_structure(call)
        if rule := find_chip(chip).broken_rule(call, release):
            raise ArgumentError("chip", rule)
    return TiledKernel.launch(q, chip=chip, cube_cores=cube_cores, **keywords)


class TiledKernel:
    """Each step is a method, so that a test can plant a fault in one of them."""

    def __init__(self, call: Call, chip: Chip) -> None:
        self.call, self.chip, self.pools = call, chip, call.pools
        has_list = any(pool.indices is not None for pool in self.pools)
        self.block_tokens = chip.block_tokens(call.heads, has_list)
        # NaN stands for uninitialised memory: work that no core does stays visible.
        self.out = torch.full(call.q.shape, math.nan, dtype=call.q.dtype)
        self.lse = torch.full(call.q.shape[:-1], math.nan, dtype=torch.float32)
        self.workspace: dict[tuple[int, Query], Partial] = {}

    @classmethod
    def launch(
        cls, q: Tensor, *, chip: str = "950", cube_cores: int | None = None, **keywords: Any
    ) -> tuple[Tensor, Tensor]:
        call, model = Call(q, **keywords), find_chip(chip)
        check_structure(call)
        cubes = model.cube_cores if cube_cores is None else cube_cores
        metadata = call.metadata
        if metadata is None or not metadata.any():
            wanted = metadata_arguments(vars(call))
            metadata = sparse_flash_mla_metadata(**wanted, chip=chip, cube_cores=cubes)
        with torch.no_grad():
            return cls(call, model).run(Schedule.decode(metadata, cubes, 2 * cubes))

    def run(self, schedule: Schedule) -> tuple[Tensor, Tensor]:
        heads = self.call.heads
        team = self.chip.cores_per_block(heads)
        for number, core in enumerate(schedule.cores):
            half = number % team
            self.run_core(core, slice(heads * half // team, heads * (half + 1) // team))
        for merge in schedule.merges:
            self.run_merge(merge)
        for sequence in range(self.call.batch):
            for number in range(self.stored_queries(sequence)):
                query = Query(sequence, number)
                if self.is_empty(query):
                    self.write_empty(query)
        if not self.call.return_softmax_lse:
            return self.out, torch.zeros((), dtype=torch.float32)
        return self.out, self.lse.unsqueeze(-3)

    def run_core(self, core: CoreWork, heads: slice) -> None:
        slot = core.first_slot
        for block in self.query_blocks(core):
            first = core.start.key_block if block == core.start[:2] else 0
            stop = core.end.key_block if block == core.end[:2] else None
            shared = first > 0 or stop is not None
            for query in self.block_queries(*block):
                q = self.call.q[self.place(query)][heads].float()
                partial = self.start(heads, with_sink=first == 0)
                for pool, positions in self.tiles(query)[first:stop]:
                    partial = self.step(partial, q, self.load(pool, query.sequence, positions))
                if shared:
                    self.park(slot, query, heads, partial)
                else:
                    self.write(query, heads, partial)
            if shared:
                slot += 1

    def run_merge(self, merge: Merge) -> None:
        count = self.call.heads
        slots = range(merge.first_slot, merge.first_slot + merge.parts)
        for token, query in enumerate(self.block_queries(merge.sequence, merge.query_block)):
            first = merge.first_row - token * count
            heads = slice(max(first, 0), max(first + merge.rows, 0))
            parts = [Partial(*(x[heads] for x in self.parked(slot, query))) for slot in slots]
            self.write(query, heads, self.join(parts))

    def query_blocks(self, core: CoreWork) -> Iterator[tuple[int, int]]:
        for sequence in range(core.start.sequence, min(core.end.sequence + 1, self.call.batch)):
            first = core.start.query_block if sequence == core.start.sequence else 0
            for block in range(first, math.ceil(self.query_length(sequence) / self.block_tokens)):
                if (sequence, block, 0) >= core.end:
                    return
                yield sequence, block

    def block_queries(self, sequence: int, block: int) -> list[Query]:
        first = block * self.block_tokens
        stop = min(first + self.block_tokens, self.query_length(sequence))
        return [Query(sequence, number) for number in range(first, stop)]

    def place(self, query: Query) -> tuple[int, ...]:
        """Index the token axes of q, and of every tensor laid out like it."""
        offsets = self.call.cu_seqlens_q
        return tuple(query) if offsets is None else (int(offsets[query.sequence]) + query.number,)

    def stored_queries(self, sequence: int) -> int:
        offsets = self.call.cu_seqlens_q
        if offsets is None:
            return self.call.q.shape[1]
        return int(offsets[sequence + 1] - offsets[sequence])

    def query_length(self, sequence: int) -> int:
        used = self.call.seqused_q
        return self.stored_queries(sequence) if used is None else int(used[sequence])

    def key_length(self, pool: Pool, sequence: int) -> int:
        if pool.seqused is not None:
            return int(pool.seqused[sequence])
        if pool.cu_seqlens is not None:
            return int(pool.cu_seqlens[sequence + 1] - pool.cu_seqlens[sequence])
        return self.call.capacity(pool)

    def residual(self, sequence: int) -> int:
        residuals = self.call.cmp_residual_kv
        return 0 if residuals is None else int(residuals[sequence])

    def visible(self, pool: Pool, query: Query) -> range:
        length = self.key_length(pool, query.sequence)
        if pool.mask == NO_MASK:
            return range(length)
        from_end = self.query_length(query.sequence) - query.number
        if pool.name == "cmp":
            ratio = self.call.cmp_ratio
            tokens = length * ratio + self.residual(query.sequence) - from_end + 1
            return range(min(max(tokens // ratio, 0), length))
        own = length - from_end
        left, right = (-1, 0) if pool.mask == CAUSAL else self.window()
        first = 0 if left == -1 else max(own - left, 0)
        return range(first, length if right == -1 else min(max(own + right + 1, 0), length))

    def window(self) -> tuple[int, int]:
        return self.call.ori_win_left, self.call.ori_win_right

    def list_entries(self, pool: Pool, query: Query, most: int) -> list[int]:
        assert pool.indices is not None
        if pool.topk_length is not None:
            most = min(most, int(pool.topk_length[self.place(query)]))
        entries: list[int] = pool.indices[self.place(query)][0, :most].tolist()
        return entries[: entries.index(-1)] if -1 in entries else entries

    def positions(self, pool: Pool, query: Query) -> range | list[int]:
        visible = self.visible(pool, query)
        if pool.indices is None:
            return visible
        allowed = range(pool.kv.shape[0] * pool.kv.shape[1]) if pool.physical else visible
        return [entry for entry in self.list_entries(pool, query, visible.stop) if entry in allowed]

    def tiles(self, query: Query) -> list[tuple[Pool, range | list[int]]]:
        size, tiles = self.chip.key_block, []
        for pool in self.pools:
            positions = self.positions(pool, query)
            tiles += [(pool, positions[at : at + size]) for at in range(0, len(positions), size)]
        return tiles

    def is_empty(self, query: Query) -> bool:
        return query.number >= self.query_length(query.sequence) or not self.tiles(query)

    def load(self, pool: Pool, sequence: int, positions: range | list[int]) -> Tensor:
        return pool.kv[self.locate(pool, sequence, positions)][:, 0].float()

    def locate(
        self, pool: Pool, sequence: int, positions: range | list[int]
    ) -> tuple[Tensor | int, ...]:
        """Index the leading axes of the pool."""
        at = torch.tensor(positions)
        if self.call.paged:
            size = pool.kv.shape[1]
            return self.page_ids(pool, sequence, at // size), at % size
        if pool.cu_seqlens is not None:
            return (pool.cu_seqlens[sequence] + at,)
        return sequence, at

    def page_ids(self, pool: Pool, sequence: int, pages: Tensor) -> Tensor:
        return pages if pool.physical or pool.table is None else pool.table[sequence, pages]

    def start(self, heads: slice, with_sink: bool) -> Partial:
        zeros = torch.zeros(self.call.q.shape[-2:], dtype=torch.float32)[heads]
        column = zeros[:, :1]
        lowest = column + torch.finfo(torch.float32).min
        if not with_sink or self.call.sinks is None:
            return Partial(lowest, column, zeros)
        sinks = self.call.sinks[heads, None]
        return Partial(torch.maximum(sinks, lowest), (sinks > lowest).float(), zeros)

    def scores(self, q: Tensor, keys: Tensor) -> Tensor:
        return q @ keys.T * self.call.softmax_scale

    def step(self, before: Partial, q: Tensor, keys: Tensor) -> Partial:
        scores = self.scores(q, keys)
        maximum = torch.maximum(before.maximum, scores.amax(1, keepdim=True))
        weights, shrink = (scores - maximum).exp(), (before.maximum - maximum).exp()
        return Partial(
            maximum,
            before.total * shrink + weights.sum(1, keepdim=True),
            before.weighted * shrink + self.narrow(weights) @ keys,
        )

    def narrow(self, weights: Tensor) -> Tensor:
        return weights.to(self.call.q.dtype).float()

    def parked(self, slot: int, query: Query) -> Partial:
        if (slot, query) not in self.workspace:
            blank = self.start(slice(None), with_sink=False)
            self.workspace[slot, query] = Partial(*(torch.full_like(x, math.nan) for x in blank))
        return self.workspace[slot, query]

    def park(self, slot: int, query: Query, heads: slice, partial: Partial) -> None:
        for stored, value in zip(self.parked(slot, query), partial, strict=True):
            stored[heads] = value

    def join(self, parts: list[Partial]) -> Partial:
        maxima, totals, weighted = (torch.stack(field) for field in zip(*parts, strict=True))
        maximum = maxima.amax(0)
        shrink = (maxima - maximum).exp()
        return Partial(maximum, (totals * shrink).sum(0), (weighted * shrink).sum(0))

    def write(self, query: Query, heads: slice, result: Partial) -> None:
        self.out[self.place(query)][heads] = result.weighted / result.total
        self.lse[self.place(query)][heads] = (result.maximum + result.total.log())[:, 0]

    def write_empty(self, query: Query) -> None:
        self.out[self.place(query)] = 0
        self.lse[self.place(query)] = 0
