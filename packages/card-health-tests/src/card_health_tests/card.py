"""The card under test, through `torch.npu` or `torch.cuda`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from accel_testkit import chip_family, unsupported

# The older chips have no bfloat16, multiply float32 in 16 bits, and give no int32 product.
ONLY_FLOAT16_PRODUCTS = ("910A", "310P")


def differs(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Whether any bit does, as a number that stays on the card. They broadcast."""
    # Wide words make few flags, and the largest byte is found faster than any true one.
    flags = torch.ne(first.view(torch.int64), second.view(torch.int64))
    return flags.view(torch.uint8).max()


class Card:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.api: Any = getattr(torch, device.type)
        self.chip: str = self.api.get_device_name(device)
        if device.type == "npu":
            self.api.set_compile_mode(jit_compile=False)
            self.api.config.allow_internal_format = False
            self.api.matmul.allow_hf32 = False

    def need_products_of(self, dtype: torch.dtype) -> None:
        if dtype != torch.float16 and chip_family(self.chip) in ONLY_FLOAT16_PRODUCTS:
            unsupported(f"the {self.chip} gives no exact product in {dtype}")

    def seconds_of(self, work: Callable[[], object]) -> float:
        """By the card's own clock."""
        start, end = (self.api.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000
