"""The golden's arithmetic: an online softmax that takes many tiles in one step."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.geometry import Ints
from sparse_mla_specs.spec.selection import Keys, Rows
from sparse_mla_specs.spec.signature import HEAD_DIM

# Rows of 512 values that one step gathers. More would fall out of the cache, and fewer would
# spend the time in Python.
ROWS_PER_STEP = 2048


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
        sinks = torch.full((call.heads,), -math.inf) if call.sinks is None else call.sinks
        sinks = sinks.detach().to(self._dtype)
        # A finite start keeps -inf - -inf out of the tiles that hold only padding.
        self._first_maximum = sinks.clamp(min=torch.finfo(self._dtype).min)[:, None]
        self._first_total = (sinks[:, None] - self._first_maximum).exp()

    def attend(self, queries: Ints) -> tuple[Tensor, Tensor]:
        """Return the output (queries, N, D), valid until the next call, and the LSE."""
        count = len(queries)
        tokens = self._pools[0].geometry.token[queries]
        self.q = self._gather("q", self._stored_queries, tokens)
        self.maximum = self._first_maximum.expand(count, -1, -1)
        self.total = self._first_total.expand(count, -1, -1)
        self.begin()
        out = self._buffer("out", self.q.shape)
        keys_seen = np.zeros(count, np.int64)
        tile = self._tile_size or 1
        width = max(1, ROWS_PER_STEP // count // tile) * tile
        for pool in self._pools:
            for rows, real in pool.spans(queries, width, tile):
                keys = self._gather("keys", pool.storage, rows.ravel()).view(count, -1, HEAD_DIM)
                weights, decay = self.weigh(keys, real)
                if keys_seen.any():
                    out.mul_(decay).baddbmm_(weights, keys)
                else:
                    torch.bmm(weights, keys, out=out)
                keys_seen += real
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
            scores.copy_(self._buffer("narrow", scores.shape).copy_(scores))
        if tiles.shape[-2] > 1:
            tiles.mul_(tile_decay[..., None])
        return scores, decay

    def _gather(self, buffer: str, stored: Rows, rows: Ints) -> Tensor:
        shape = (len(rows), *stored.view.shape[1:])
        narrow = self._buffer("narrow", shape)
        torch.index_select(stored.view, 0, torch.from_numpy(stored.address(rows)), out=narrow)
        return self._buffer(buffer, shape).copy_(narrow)

    def _buffer(self, name: str, shape: Sequence[int]) -> Tensor:
        """The buffer named "narrow" has q's dtype, and the others the working one."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            dtype = self.call.q.dtype if name == "narrow" else self._dtype
            self._buffers[name] = torch.empty(size, dtype=dtype)
        return self._buffers[name][:size].view(shape)


def query_groups(pools: Sequence[Keys], heads: int) -> list[Ints]:
    """Split the queries into runs whose keys fill about one step."""
    rows = np.maximum.reduce([pool.reach.slots for pool in pools]).clip(min=heads)
    groups, start, widest = [], 0, 0
    for query, width in enumerate(rows.tolist()):
        widest = max(widest, width)
        if query > start and (query + 1 - start) * widest > ROWS_PER_STEP:
            groups.append(np.arange(start, query))
            start, widest = query, width
    if start < len(rows):
        groups.append(np.arange(start, len(rows)))
    return groups
