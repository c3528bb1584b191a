"""The tiled kernel on an FP8 cache. It works out byte addresses itself, without the codec."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.generation.storage import whole_storage
from sparse_mla_specs.kernels.tiled import TiledKernel
from sparse_mla_specs.operators.attention.codec import FP8, FP8_DIM, GROUP, LAYOUTS, SCALES_AT
from sparse_mla_specs.operators.attention.golden import with_blank_pools
from sparse_mla_specs.scheduling.metadata import metadata_arguments, sparse_flash_mla_metadata
from sparse_mla_specs.scheduling.schedule import Schedule
from sparse_mla_specs.spec.call import Call, Pool
from sparse_mla_specs.spec.chips import CHIPS


class Fp8Kernel(TiledKernel):
    def __init__(self, arguments: Mapping[str, Any], layout: str) -> None:
        super().__init__(Call(**with_blank_pools(arguments, layout)), CHIPS["950"])
        self.caches, self.layout = arguments, LAYOUTS[layout]

    def attend(self) -> tuple[Tensor, Tensor]:
        metadata = sparse_flash_mla_metadata(**metadata_arguments(vars(self.call)))
        cubes = self.chip.cube_cores
        return self.run(Schedule.decode(metadata, cubes, 2 * cubes))

    def load(self, pool: Pool, sequence: int, positions: range | list[int]) -> Tensor:
        cache = self.caches[f"{pool.name}_kv"].view(torch.uint8)
        *outer, slots = map(torch.as_tensor, self.locate(pool, sequence, positions))
        start = cache.storage_offset() + (self.page_offsets(cache, outer[0]) if outer else 0)
        row_at, scales_at = self.row_offsets(cache, slots.long())
        memory = whole_storage(cache)

        def fetch(at: Tensor, count: int) -> Tensor:
            return memory.unfold(0, count, 1).index_select(0, start + at)

        values = fetch(row_at + self.layout.values_at, FP8_DIM).view(FP8).float()
        rope = fetch(row_at + self.layout.rope_at, SCALES_AT - FP8_DIM).view(torch.bfloat16)
        scales = self.scales(fetch(scales_at, FP8_DIM // GROUP * self.layout.scale_bytes))
        scaled = values * scales.repeat_interleave(GROUP, 1)
        return torch.cat([scaled.bfloat16(), rope], 1).float()

    def page_offsets(self, cache: Tensor, pages: Tensor) -> Tensor:
        return pages.long() * cache.stride(0)

    def row_offsets(self, cache: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Return where, within their pages, the rows and their scales start."""
        if not self.layout.scales_end_the_page:
            return slots * cache.stride(-3), slots * cache.stride(-3) + SCALES_AT
        rest = self.layout.width - SCALES_AT
        return slots * SCALES_AT, cache.shape[1] * SCALES_AT + slots * rest

    def scales(self, codes: Tensor) -> Tensor:
        if self.layout.scale_bytes == 2:
            return codes.view(torch.bfloat16).float()
        return (codes.int() << 23).view(torch.float32)  # An e8m0 code is a float32's exponent.
