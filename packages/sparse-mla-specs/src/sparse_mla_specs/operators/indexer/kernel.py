"""A second indexer, built as the kernels are: query by query, with a running best over tiles."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.generation.storage import whole_storage
from sparse_mla_specs.operators.indexer.call import INDEX_DIM, IndexerCall
from sparse_mla_specs.spec.signature import CAUSAL

KEY_TILE = 2048


class IndexerKernel:
    """Each step is a method, so that a test can plant a fault in one of them."""

    def __init__(self, call: IndexerCall) -> None:
        assert call.block_table is not None
        assert call.actual_seq_lengths_key is not None
        self.call, self.table = call, call.block_table.long()
        self.key_tokens: list[int] = call.actual_seq_lengths_key.tolist()

    @classmethod
    def launch(cls, query: Tensor, **keywords: Any) -> tuple[Tensor, Tensor]:
        return cls(IndexerCall(query, **keywords)).run(), torch.empty(0)

    def run(self) -> Tensor:
        out = torch.full(self.call.output_shape, -1, dtype=torch.int32)
        lists = out.view(-1, self.call.sparse_count)
        firsts, lengths = (part.tolist() for part in self.call.query_extents())
        for sequence, (first, length) in enumerate(zip(firsts, lengths, strict=True)):
            for number in range(length):
                visible = self.visible(sequence, length - 1 - number)
                best = self.select(sequence, first + number, visible)
                lists[first + number, : len(best)] = best
        return out

    def visible(self, sequence: int, later_queries: int) -> int:
        hidden = later_queries if self.call.sparse_mode == CAUSAL else 0
        return max(self.key_tokens[sequence] - hidden, 0) // self.call.cmp_ratio

    def select(self, sequence: int, token: int, visible: int) -> Tensor:
        best, best_scores = torch.empty(0, dtype=torch.int64), torch.empty(0)
        for start in range(0, visible, KEY_TILE):
            positions = torch.arange(start, min(start + KEY_TILE, visible))
            scores = torch.cat([best_scores, self.scores(sequence, token, positions)])
            best_scores, kept = scores.topk(min(len(scores), self.call.sparse_count))
            best = torch.cat([best, positions])[kept]
        return best

    def scores(self, sequence: int, token: int, positions: Tensor) -> Tensor:
        size = self.call.key.shape[1]
        pages, slots = self.table[sequence, positions // size], positions % size
        keys = self.call.key.view(torch.int8)[pages, slots, 0].view(self.call.key.dtype)
        query = self.call.query.flatten(0, -3)[token].float()
        products = self.activate(query @ keys.float().view(-1, INDEX_DIM).T)
        if self.call.query.dtype == torch.int8:
            products = (products / 1024).half().float()
        scores = self.head_weights(token).float() @ products * self.key_scales(pages, slots).float()
        return scores if self.call.query.dtype == torch.int8 else scores.bfloat16().float()

    def activate(self, products: Tensor) -> Tensor:
        return products.relu()

    def head_weights(self, token: int) -> Tensor:
        weights, scales = self.call.weights, self.call.query_dequant_scale
        return weights.flatten(0, -2)[token] * scales.flatten(0, -2)[token]

    def key_scales(self, pages: Tensor, slots: Tensor) -> Tensor:
        scales = self.call.key_dequant_scale
        offsets = self.scale_offsets(pages) + slots * scales.stride(1)
        return whole_storage(scales)[offsets + int(scales.storage_offset())]

    def scale_offsets(self, pages: Tensor) -> Tensor:
        return pages * self.call.key_dequant_scale.stride(0)
