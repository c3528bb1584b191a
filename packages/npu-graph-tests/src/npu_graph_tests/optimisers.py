"""The card's fused optimisers, each with what plain PyTorch does in its place on the CPU."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

import accel_testkit

Rule = Callable[[Tensor, Tensor, dict[str, Any]], Tensor]
"""From a weight, its gradient and its state, the step at a learning rate of 1."""
LEARNING_RATE = 0.02
DECAY = 0.1
# Far above the default, so that rounding in a tiny gradient cannot decide the sign of a step.
EPSILON = 1e-3


def _adam_without_correction(weight: Tensor, gradient: Tensor, state: dict[str, Any]) -> Tensor:
    mean: Tensor = torch.lerp(state.get("mean", 0 * gradient), gradient, 0.1)
    square: Tensor = torch.lerp(state.get("square", 0 * gradient), gradient.square(), 0.001)
    state.update(mean=mean, square=square)
    return mean / (square.sqrt() + EPSILON) + DECAY * weight


def _lamb(weight: Tensor, gradient: Tensor, state: dict[str, Any]) -> Tensor:
    step = _adam_without_correction(weight, gradient, state)
    trust: Tensor = weight.norm().clamp(max=10) / step.norm()
    return trust * step


def _tensorflows_rmsprop(weight: Tensor, gradient: Tensor, state: dict[str, Any]) -> Tensor:
    square = torch.lerp(state.get("square", torch.ones_like(gradient)), gradient.square(), 0.1)
    state["square"] = square
    return gradient / (square + EPSILON).sqrt()


class _ByRule(torch.optim.Optimizer):
    """For those that torch.optim lacks."""

    def __init__(self, groups: Iterable[Any], rule: Rule) -> None:
        super().__init__(groups, {"lr": LEARNING_RATE})
        self._rule = rule

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                step = self._rule(weight.data, weight.grad, self.state[weight])
                weight.data -= group["lr"] * step


@dataclass(frozen=True)
class Optimiser:
    name: str
    """In torch_npu.optim if it starts with Npu, and otherwise in torch.optim."""
    plain: str | Rule
    options: Mapping[str, Any] = field(default_factory=dict)
    own_options: Mapping[str, Any] = field(default_factory=dict)
    """Those that the plain one does not take."""

    def on_cpu(self, groups: Iterable[Any]) -> Any:
        if not isinstance(self.plain, str):
            return _ByRule(groups, self.plain)
        return getattr(torch.optim, self.plain)(groups, lr=LEARNING_RATE, **self.options)

    def on_card(self, groups: Iterable[Any], device: torch.device, **more: Any) -> Any:
        is_vendors = self.name.startswith("Npu")
        if is_vendors and device.type != "npu":
            accel_testkit.unsupported(f"{self.name} is torch_npu's")
        module = importlib.import_module("torch_npu.optim" if is_vendors else "torch.optim")
        options = {"lr": LEARNING_RATE, **self.options, **self.own_options, **more}
        return getattr(module, self.name)(groups, **options)


_ADAM = {"eps": EPSILON, "weight_decay": DECAY}
_SGD = {"momentum": 0.9, "weight_decay": DECAY}
OPTIMISERS = {
    "AdamW": Optimiser("AdamW", "AdamW", _ADAM),
    "AdamW_fused": Optimiser("AdamW", "AdamW", _ADAM, {"fused": True}),
    "SGD": Optimiser("SGD", "SGD", _SGD),
    "NpuFusedSGD": Optimiser("NpuFusedSGD", "SGD", _SGD),
    "NpuFusedAdam": Optimiser("NpuFusedAdam", "Adam", _ADAM),
    "NpuFusedAdamW": Optimiser("NpuFusedAdamW", "AdamW", _ADAM),
    "NpuFusedAdadelta": Optimiser("NpuFusedAdadelta", "Adadelta", _ADAM),
    "NpuFusedRMSprop": Optimiser("NpuFusedRMSprop", "RMSprop", {**_ADAM, "momentum": 0.5}),
    # With no weight to project, AdamP is AdamW.
    "NpuFusedAdamP": Optimiser("NpuFusedAdamP", "AdamW", _ADAM, {"delta": 0}),
    "NpuFusedLamb": Optimiser("NpuFusedLamb", _lamb, _ADAM),
    "NpuFusedBertAdam": Optimiser(
        "NpuFusedBertAdam",
        _adam_without_correction,
        {"e": EPSILON, "weight_decay": DECAY, "max_grad_norm": -1},
    ),
    "NpuFusedRMSpropTF": Optimiser("NpuFusedRMSpropTF", _tensorflows_rmsprop, {"eps": EPSILON}),
}
