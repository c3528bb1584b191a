"""A second compressor, in float32, which walks through each sequence token by token."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.operators.compressor.call import INTERLEAVED, Chunk, CompressorCall


class CompressorKernel:
    """Each step is a method, so that a test can plant a fault in one of them."""

    def __init__(self, call: CompressorCall) -> None:
        self.call = call
        self.width = call.coff * call.dim

    @classmethod
    def launch(cls, x: Tensor, **keywords: Any) -> Tensor:
        return cls(CompressorCall(x, **keywords)).run()

    def run(self) -> Tensor:
        call = self.call
        out = torch.full(call.output_shape, torch.nan, dtype=call.x.dtype)
        x = call.x.flatten(0, -2).float()
        projected = torch.cat([self.project(x, call.wkv), self.project(x, call.wgate)], 1)
        for chunk in call.chunks():
            fresh, rows = {}, iter(chunk.rows)
            for token, position in zip(chunk.tokens, chunk.positions, strict=True):
                fresh[position] = projected[token]
                fresh[position][self.width :] += self.position_term(chunk, position)
                self.store(chunk.sequence, position, fresh[position])
                if (position + 1) % call.cmp_ratio == 0:
                    row = next(rows)
                    key = self.normalise(self.pool(chunk.sequence, position + 1, fresh))
                    out.view(-1, call.dim)[row] = self.rotate(key, row)
        return out

    def project(self, x: Tensor, weights: Tensor) -> Tensor:
        return x @ weights.float().T

    def position_term(self, chunk: Chunk, position: int) -> Tensor:
        return self.call.ape[position % self.call.cmp_ratio]

    def place(self, sequence: int, position: int) -> tuple[int, int]:
        page, slot = divmod(position, self.call.state_cache.shape[1])
        return int(self.call.state_block_table[sequence, page]), slot

    def store(self, sequence: int, position: int, state: Tensor) -> None:
        page, slot = self.place(sequence, position)
        if page:
            self.call.state_cache[page, slot] = state

    def window(self, end: int) -> range:
        return range(max(end - self.call.coff * self.call.cmp_ratio, 0), end)

    def pool(self, sequence: int, end: int, fresh: dict[int, Tensor]) -> Tensor:
        call, parts = self.call, []
        for position in self.window(end):
            state = fresh.get(position)
            if state is None:
                state = call.state_cache[self.place(sequence, position)]
            is_own = position >= end - call.cmp_ratio
            parts.append(state.view(2, call.coff, call.dim)[:, -1 if is_own else 0])
        values, gates = torch.stack(parts, 1)
        return torch.sum(self.weigh(gates) * values, 0)

    def weigh(self, gates: Tensor) -> Tensor:
        return gates.softmax(0)

    def normalise(self, key: Tensor) -> Tensor:
        return key * (key.square().mean() + self.call.norm_eps).rsqrt() * self.call.norm_weight

    def rotate(self, key: Tensor, row: int) -> Tensor:
        call, width = self.call, self.call.rope_head_dim
        sin, cos = (table.flatten(0, -2)[row].float() for table in (call.rope_sin, call.rope_cos))
        first, second = slice(0, width // 2), slice(width // 2, width)
        if call.rotary_mode == INTERLEAVED:
            first, second = slice(0, width, 2), slice(1, width, 2)
        before, turned = key[-width:], key.clone()
        turned[-width:][first] = before[first] * cos[first] - before[second] * sin[first]
        turned[-width:][second] = before[second] * cos[second] + before[first] * sin[second]
        return turned
