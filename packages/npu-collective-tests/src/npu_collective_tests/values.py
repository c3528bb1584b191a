"""Every rank's data, which any rank can work out. It differs by rank and by place, and its
reductions are exact in any order, so any difference is a fault."""

from __future__ import annotations

from collections.abc import Callable

import torch

# The data repeats after this prime, which no buffer or chunk of a library is a multiple of.
PERIOD = 4099
# Only this many ranks add to or multiply one place, so that int8 and bfloat16 hold the result.
CONTRIBUTORS = 6
# These reach the upper half of a wide type, and make the lower half carry.
SCALES = {torch.float32: 4097, torch.int32: 65_535, torch.int64: 2**32 - 1}
REDUCTIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "sum": lambda blocks: blocks.sum(0),
    "product": lambda blocks: blocks.prod(0),
    "max": lambda blocks: blocks.amax(0),
    "min": lambda blocks: blocks.amin(0),
}
# No data or result has this value, so an output that was never written shows.
UNWRITTEN = 127


class Values:
    def __init__(self, seed: int, ranks: int, dtype: torch.dtype, reduction: str = "sum") -> None:
        self.dtype, self.reduction = dtype, reduction
        generator = torch.Generator().manual_seed(seed)
        drawn = torch.randint(1, 21, (ranks, PERIOD), generator=generator)
        turn = (torch.arange(ranks)[:, None] - torch.arange(PERIOD)) % ranks
        if reduction == "product":
            factors = torch.tensor([2, -1, -2, 1])[drawn % 4]
            self._blocks = torch.where(turn < CONTRIBUTORS, factors, 1)
        elif reduction == "sum":
            self._blocks = torch.where(turn < CONTRIBUTORS, drawn, 0) * SCALES.get(dtype, 1)
        else:
            self._blocks = (5 * drawn - 50) * SCALES.get(dtype, 1)

    def of(self, rank: int, start: int, count: int) -> torch.Tensor:
        return self._stretch(self._blocks[rank], start, count)

    def reduced(self, start: int, count: int) -> torch.Tensor:
        return self._stretch(REDUCTIONS[self.reduction](self._blocks), start, count)

    def _stretch(self, block: torch.Tensor, start: int, count: int) -> torch.Tensor:
        return block.roll(-start).to(self.dtype).repeat(count // PERIOD + 1)[:count]
