"""One small model on the CPU and on the card, to be trained alike."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn

from accel_testkit.tensors import Tolerance, assert_close
from npu_graph_tests.card import Card

# Matrix units may add in any order. A stale batch or a lost step is off by a hundred times more.
TOLERANCE = Tolerance(relative=1e-3, absolute=1e-4)


def twin_models(card: Card) -> tuple[nn.Sequential, nn.Sequential]:
    card.need("float32 products")
    model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 8))
    return model, copy.deepcopy(model).to(card.device)


def groups_of(model: nn.Sequential) -> list[dict[str, Any]]:
    """Two groups, as jobs have. A fused optimiser keeps both in one buffer."""
    return [{"params": [*model[0].parameters()]}, {"params": [*model[2].parameters()], "lr": 0.05}]


def draw_batch() -> Tensor:
    """Each row holds an input and then its target."""
    return torch.randn(4, 16 + 8)


def loss_of(model: nn.Module, batch: Tensor) -> Tensor:
    batch = batch.to(next(model.parameters()).device)
    return nn.functional.mse_loss(model(batch[:, :16]).float(), batch[:, 16:])


def assert_same_parameters(
    actual: nn.Module, expected: nn.Module, part: str = "data", tolerance: Tolerance = TOLERANCE
) -> None:
    for (name, left), right in zip(actual.named_parameters(), expected.parameters(), strict=True):
        assert_close(getattr(left, part), getattr(right, part), tolerance, what=f"{name}.{part}")
