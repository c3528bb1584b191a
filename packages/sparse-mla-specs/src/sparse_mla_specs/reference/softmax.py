"""The golden's arithmetic: an online softmax that takes many tiles in one step."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.reference.cache import step_sizes
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.chips import CHIPS
from sparse_mla_specs.spec.geometry import Ints
from sparse_mla_specs.spec.selection import Keys, Rows
from sparse_mla_specs.spec.signature import HEAD_DIM

ROWS_PER_STEP = step_sizes().step_rows
# Addresses are worked out for this many rows at once, which spreads the cost of NumPy's calls.
ROWS_PER_RUN = 2**15


class Span(NamedTuple):
    """Some keys of one pool, for each query of a group."""

    stored: Rows
    addresses: Tensor
    """(queries, keys), into `stored.view`."""


class Step(NamedTuple):
    """The keys that share one pair of matrix products."""

    spans: list[Span]
    real: Ints
    """How many of each query's keys are not padding. Padding comes last."""

    @property
    def width(self) -> int:
        return sum(span.addresses.shape[1] for span in self.spans)

    def part(self, queries: slice) -> Step:
        spans = [Span(span.stored, span.addresses[queries]) for span in self.spans]
        return Step(spans, self.real[queries])


class Softmax:
    """Attends for one group of queries after another, in buffers that it keeps.

    With a `tile_size` it rounds as the kernel does. Without one it works in float64.
    """

    maximum: Tensor
    total: Tensor
    """The sum of exp(score - maximum), the sink included."""

    def __init__(self, call: Call, pools: Sequence[Keys], tile_size: int | None) -> None:
        self.call = call
        self._pools = pools
        self._tile_size = tile_size
        self._dtype = torch.float32 if tile_size else torch.float64
        self._stored_queries = Rows(call.q)
        self._buffers: dict[str, Tensor] = {}
        self._views: dict[tuple[str, tuple[int, ...]], Tensor] = {}
        sinks = torch.full((call.heads,), -math.inf) if call.sinks is None else call.sinks
        sinks = sinks.detach().to(self._dtype)
        # A finite start keeps -inf - -inf out of the tiles that hold only padding.
        self._first_maximum = sinks.clamp(min=torch.finfo(self._dtype).min)[:, None]
        self._first_total = (sinks[:, None] - self._first_maximum).exp()

    def attend(self, queries: Ints) -> tuple[Tensor, Tensor]:
        """Return the output (queries, N, D), valid until the next call, and the LSE."""
        return self._attend(queries, self.steps(queries, ROWS_PER_STEP // len(queries)))

    def attend_run(self, queries: Ints) -> Iterator[tuple[Ints, Tensor, Tensor]]:
        """Split a run of queries into groups that fill a step. Yield each with its results."""
        if len(queries) == 1:
            yield queries, *self.attend(queries)
            return
        steps = list(self.steps(queries, ROWS_PER_STEP))
        count = max(1, ROWS_PER_STEP // max([self.call.heads, *(step.width for step in steps)]))
        for start in range(0, len(queries), count):
            part = slice(start, start + count)
            yield queries[part], *self._attend(queries[part], [step.part(part) for step in steps])

    def steps(self, queries: Ints, most_keys: int) -> Iterator[Step]:
        """Both pools share a step where that moves no edge of a tile."""
        tile = self._tile_size or 1
        width = max(1, most_keys // tile) * tile
        step = None
        for pool in self._pools:
            for rows, real in pool.spans(queries, width, tile):
                span = Span(pool.storage, torch.from_numpy(pool.storage.address(rows)))
                if step is not None:
                    whole_tiles = step.width % tile == 0 and rows.shape[1] % tile == 0
                    fits = step.width + rows.shape[1] <= width
                    if whole_tiles and fits and step.real.min() == step.width:
                        step = Step([*step.spans, span], step.real + real)
                        continue
                    yield step
                step = Step([span], real)
        if step is not None:
            yield step

    def _attend(self, queries: Ints, steps: Iterable[Step]) -> tuple[Tensor, Tensor]:
        count = len(queries)
        self.q = self._load_queries(self._pools[0].geometry.token[queries])
        self.maximum = self._first_maximum.expand(count, -1, -1)
        self.total = self._first_total.expand(count, -1, -1)
        self.begin()
        out = self._buffer("out", self.q.shape)
        keys_seen = np.zeros(count, np.int64)
        for number, step in enumerate(steps):
            keys = self._load_keys(step)
            weights, decay = self.weigh(keys, step.real)
            if number:
                out.mul_(decay).baddbmm_(weights, keys)
            else:
                torch.bmm(weights, keys, out=out)
            keys_seen += step.real
        out.div_(self.total)
        lse = (self.maximum + self.total.log()).squeeze(-1)
        if not keys_seen.all():
            empty = torch.from_numpy(keys_seen == 0)
            out[empty] = 0
            lse[empty] = 0
        return out, lse

    def begin(self) -> None:
        """Called when a group's queries are loaded, for subclasses that keep more state."""

    def weigh(self, keys: Tensor, real: Ints) -> tuple[Tensor, Tensor]:
        """Return the keys' weights under the new maximum, and the factor for earlier sums.

        The kernel rounds each tile's weights under the running maximum of that moment. Those
        maxima are a cumulative maximum over tiles, so all tiles can share two matrix products.
        """
        count, width, _ = keys.shape
        scores = self._buffer("scores", (count, self.call.heads, width))
        torch.bmm(self.q, keys.mT, out=scores).mul_(float(self.call.softmax_scale))
        if real.min() < width:
            padding = torch.from_numpy(np.arange(width) >= real[:, None])
            scores.masked_fill_(padding[:, None], -math.inf)
            keys[padding] = 0
        tiles = scores.unflatten(-1, (-1, min(self._tile_size or width, width)))
        running = torch.maximum(tiles.amax(-1).cummax(-1).values, self.maximum)
        maximum = running[..., -1:]
        tile_decay, decay = (running - maximum).exp_(), (self.maximum - maximum).exp_()
        tiles.sub_(running[..., None]).exp_()
        self.total = self.total * decay + (tiles.sum(-1) * tile_decay).sum(-1, keepdim=True)
        self.maximum = maximum
        if self._tile_size:
            rounded = self._buffer("narrow", scores.shape).copy_(scores)
            scores.copy_(rounded)
        if tiles.shape[-2] > 1:
            tiles.mul_(tile_decay[..., None])
        return scores, decay

    def _load_queries(self, tokens: Ints) -> Tensor:
        stored = self._stored_queries
        addresses = stored.address(tokens)
        if (np.diff(addresses) == 1).all():
            narrow = stored.view[addresses[0] : addresses[-1] + 1]
        else:
            narrow = stored.view[torch.from_numpy(addresses)]
        return self._buffer("q", narrow.shape).copy_(narrow)

    def _load_keys(self, step: Step) -> Tensor:
        count, most = len(step.real), step_sizes().gather_rows
        keys = self._buffer("keys", (count, step.width, HEAD_DIM))
        offset = 0
        for stored, addresses in step.spans:
            width = addresses.shape[1]
            queries_at_once = max(1, most // width)
            for query in range(0, count, queries_at_once):
                queries = slice(query, query + queries_at_once)
                for start in range(0, width, most):
                    stop = min(start + most, width)
                    chosen = addresses[queries, start:stop].reshape(-1)
                    narrow = self._buffer("narrow", (chosen.shape[0], 1, HEAD_DIM))
                    torch.index_select(stored.view, 0, chosen, out=narrow)
                    wide = keys[queries, offset + start : offset + stop]
                    wide.copy_(narrow.view(wide.shape))
            offset += width
        return keys

    def _buffer(self, name: str, shape: Sequence[int]) -> Tensor:
        """The buffer named "narrow" has q's dtype, and the others the working one."""
        key = name, tuple(shape)
        if key not in self._views:
            size = math.prod(shape)
            if name not in self._buffers or len(self._buffers[name]) < size:
                dtype = self.call.q.dtype if name == "narrow" else self._dtype
                self._buffers[name] = torch.empty(size, dtype=dtype)
                self._views.clear()
            self._views[key] = self._buffers[name][:size].view(shape)
        return self._views[key]


class MixedTileSoftmax(Softmax):
    """Rounds as Atlas A2 and A3 do in HCA, where cmp keys fill up the tile of the ori keys."""

    def attend_run(self, queries: Ints) -> Iterator[tuple[Ints, Tensor, Tensor]]:
        for query in queries[:, None]:
            yield query, *self.attend(query)

    def steps(self, queries: Ints, most_keys: int) -> Iterator[Step]:
        (query,), chip = queries, CHIPS["a2"]
        ori, cmp = self._pools
        geometry, tile = ori.geometry, chip.key_block
        sequence = geometry.sequence[query]
        # The tile holds the windows of a whole block of queries.
        tokens = chip.block_tokens(self.call.heads, has_list=False)
        first = query - geometry.index[query] % tokens
        last = min(first + tokens, geometry.first[sequence] + geometry.queries.length[sequence]) - 1
        room = -(ori.reach.hi[last] - ori.reach.lo[first]) % tile

        def spans(pool: Keys, *cuts: int) -> list[Span]:
            rows = pool.rows(sequence, np.arange(pool.reach.lo[query], pool.reach.hi[query]))
            parts = np.split(pool.storage.address(rows), cuts)
            return [Span(pool.storage, torch.from_numpy(part[None])) for part in parts]

        *whole, shared = spans(ori, *range(tile, ori.reach.slots[query], tile))
        filler, *rest = spans(cmp, *range(room, cmp.reach.slots[query], tile))
        for group in (*([span] for span in whole), [shared, filler], *([span] for span in rest)):
            if present := [span for span in group if span.addresses.numel()]:
                yield Step(present, np.array([sum(span.addresses.numel() for span in present)]))


def query_groups(pools: Sequence[Keys], heads: int, most_rows: int = ROWS_PER_STEP) -> list[Ints]:
    """Split the queries into runs with about `most_rows` keys.

    A run stays within one sequence, so that a sequence's result does not depend on its batch.
    """
    rows = np.add.reduce([pool.reach.slots for pool in pools]).clip(min=heads)
    is_first = (pools[0].geometry.index == 0).tolist()
    groups, start, widest = [], 0, 0
    for query, width in enumerate(rows.tolist()):
        widest = max(widest, width)
        if query > start and (is_first[query] or (query + 1 - start) * widest > most_rows):
            groups.append(np.arange(start, query))
            start, widest = query, width
    if start < len(rows):
        groups.append(np.arange(start, len(rows)))
    return groups
