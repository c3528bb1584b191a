"""A program, as lines of Python. The suite runs the same text that it saves for a bug report."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from npu_inductor_tests.programs.statements import FAMILY_OF

_NAME = re.compile(r"\b[xiv]\d+\b")
# Whole numbers below these are added exactly, in any order.
LARGEST_VALUES = {"float16": 2**11, "bfloat16": 2**8}
LARGEST_VALUE = 2**14
REQUIRES_GRADIENT = ".requires_grad_()"
DEFINITIONS = """\
import torch


def values(device, shape, step):
    count = torch.Size(shape).numel()
    return (torch.arange(count) * step % {period} + 1).view(shape).to(device, torch.{dtype})


def gradients(results, leaves):
    results = [each for each in results if each.requires_grad]
    if not results:
        return []
    weights = [values(each.device, each.shape, 3) for each in results]
    return torch.autograd.grad(results, leaves, weights, materialize_grads=True)


def make_inputs(device):
{inputs}
    return [{parameters}]


def program({parameters}):
{statements}
    return [{results}]
"""
CHECK = '''

def run(function, device):
    """The results, inputs and gradients, and the first tensor that shares each one's storage."""
    inputs = make_inputs(device)
    leaves = [each for each in inputs if each.requires_grad]
    results = function(*inputs)
    storages = [tensor.untyped_storage().data_ptr() for tensor in [*results, *inputs]]
    tensors = [*results, *inputs, *gradients(results, leaves)]
    return [tensor.cpu() for tensor in tensors], [storages.index(each) for each in storages]


expected, expected_sharing = run(program, "cpu")
actual, sharing = run(torch.compile(program, fullgraph=True, dynamic={dynamic}), "{device}")
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
assert sharing == expected_sharing, f"storage is shared as {{sharing}}, not {{expected_sharing}}"
'''


@dataclass(frozen=True)
class Line:
    """Inputs are named x0 (values) or i0 (indices), and what the program computes v0."""

    operation: str
    target: str
    """Empty if the line changes its first operand in place."""
    expression: str

    @property
    def operands(self) -> list[str]:
        return _NAME.findall(self.expression)

    def renamed(self, old: str, new: str) -> Line:
        return Line(self.operation, self.target, re.sub(rf"\b{old}\b", new, self.expression))

    def __str__(self) -> str:
        return f"{self.target} = {self.expression}" if self.target else self.expression


@dataclass(frozen=True)
class Program:
    inputs: tuple[Line, ...] = ()
    statements: tuple[Line, ...] = ()
    results: tuple[str, ...] = ()
    dtype: str = "float32"
    dynamic: bool = False
    """It is compiled for symbolic sizes."""

    @property
    def period(self) -> int:
        """The inputs' values run from 1 to this prime."""
        return 13 if self.dtype in LARGEST_VALUES else 97

    @property
    def has_gradients(self) -> bool:
        return any(line.expression.endswith(REQUIRES_GRADIENT) for line in self.inputs)

    @property
    def settings(self) -> list[str]:
        """Those in which it differs from the plainest program."""
        settings = {
            self.dtype: self.dtype != "float32",
            "dynamic shapes": self.dynamic,
            "gradients": self.has_gradients,
        }
        return [name for name, is_set in settings.items() if is_set]

    def definitions(self) -> str:
        return DEFINITIONS.format(
            period=self.period,
            dtype=self.dtype,
            inputs=_indented(self.inputs),
            parameters=", ".join(line.target for line in self.inputs),
            statements=_indented(self.statements),
            results=", ".join(self.results),
        )

    def script(self, device: str, comments: Iterable[str]) -> str:
        """It needs only torch, and fails while the defect is there."""
        heading = "".join(f"# {line}\n" for each in comments for line in each.splitlines())
        return heading + self.definitions() + CHECK.format(device=device, dynamic=self.dynamic)

    def load(self) -> dict[str, Any]:
        """The functions of `DEFINITIONS`."""
        names: dict[str, Any] = {"__name__": __name__}
        exec(self.definitions(), names)
        return names

    def evaluate(self) -> dict[str, Tensor] | None:
        """Each tensor after an eager run on the CPU, or None if there is no one right answer."""
        names = {**Program(dtype=self.dtype).load(), "device": "cpu"}
        lines = (*self.inputs, *self.statements)
        try:
            if not all(self._run_if_defined(line, names) for line in lines):
                return None
            tensors = {line.target: names[line.target] for line in lines if line.target}
            if self.has_gradients:  # autograd refuses some changes in place only now
                leaves = [each for each in tensors.values() if each.is_leaf and each.requires_grad]
                names["gradients"](tensors.values(), leaves)
        except (IndexError, KeyError, NameError, RuntimeError):
            return None
        return tensors if tensors.keys() >= set(self.results) else None

    def _run_if_defined(self, line: Line, names: dict[str, Any]) -> bool:
        operands = {name: names[name] for name in line.operands}
        if not line.target and _depends_on_order(line, operands):
            return False
        # The gradient of a maximum is divided among ties, which rounds.
        if "amax" in line.expression and any(each.requires_grad for each in operands.values()):
            return False
        exec(str(line), names)
        changed = [names[line.target or line.operands[0]]]
        if self.dtype in LARGEST_VALUES:  # a sum may pass through more than it ends with
            magnitudes = {**names, **{name: each.abs() for name, each in operands.items()}}
            exec(str(line), magnitudes)
            changed.append(magnitudes[line.target or line.operands[0]])
        largest = LARGEST_VALUES.get(self.dtype, LARGEST_VALUE)
        return all(each.numel() and each.abs().max() < largest for each in changed)

    def __str__(self) -> str:
        aliases = [f"{line} (an input)" for line in self.inputs if line.operands]
        lines = [*aliases, *map(str, self.statements), f"return [{', '.join(self.results)}]"]
        return "; ".join(lines) + "".join(f" ({each})" for each in self.settings)


def _indented(lines: Iterable[Line]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _depends_on_order(change: Line, tensors: dict[str, Tensor]) -> bool:
    """Eager's own answer then depends on the order in which it visits the elements."""
    written, *read = (tensors[name] for name in change.operands)
    if 0 in written.stride():
        return True
    if FAMILY_OF[change.operation] == "change from itself":
        return False
    return any(overlap(written, each) for each in read)


def overlap(first: Tensor, second: Tensor) -> bool:
    """Whether they have an element in common."""
    if first.untyped_storage().data_ptr() != second.untyped_storage().data_ptr():
        return False
    storage = torch.arange(first.untyped_storage().nbytes() // first.element_size())
    places = [
        storage.as_strided(each.shape, each.stride(), each.storage_offset()).flatten()
        for each in (first, second)
    ]
    return bool(torch.isin(*places).any())


def shared_storage(tensors: list[Tensor]) -> list[int]:
    """For each tensor, the first that shares its storage."""
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [storages.index(each) for each in storages]
