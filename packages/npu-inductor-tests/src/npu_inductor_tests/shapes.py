"""The table and index shapes of torch_npu's own test of compiled gather, along the last dim."""

from __future__ import annotations

import torch
from torch import Tensor

from npu_inductor_tests.problems import Shape

GATHER_SHAPES: list[tuple[Shape, Shape]] = [
    ((10, 5, 8), (2, 3, 4)),
    ((100, 16, 32), (50, 16, 10)),
    ((5, 5, 5), (5, 5, 5)),
    ((100,), (50,)),
    ((10, 5, 8, 8), (2, 3, 4, 4)),
    *(((4, width), (2, 128)) for width in (16, 32, 64, 128, 3, 33, 129)),
    *(((10001, width), (2, 6400)) for width in (8, 16, 32, 64, 128)),
    ((2048, 16), (2048, 1)),
    ((1, 100, 32), (1, 50, 10)),
    ((169219, 16), (169219, 1)),
    ((10, 32000), (2, 100)),
]


def gather_last(table: Tensor, index: Tensor) -> Tensor:
    return table.gather(-1, index)


def gather_inputs(table: Shape, index: Shape) -> list[Tensor]:
    return [torch.randn(table), torch.randint(table[-1], index)]


def label(*shapes: Shape) -> str:
    return "-".join("x".join(map(str, shape)) for shape in shapes)
