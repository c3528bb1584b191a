"""A program, as lines of Python. The suite runs the same text that it saves for a bug report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

_NAME = re.compile(r"\b[xiv]\d+\b")
# Whole numbers below this are added exactly in float32, in any order.
LARGEST_VALUE = 2**14
DEFINITIONS = """\
import torch


def values(device, shape, step):
    count = torch.Size(shape).numel()
    return (torch.arange(count) * step % 97 + 1).float().view(shape).to(device)


def make_inputs(device):
{inputs}
    return [{parameters}]


def program({parameters}):
{statements}
    return [{results}]
"""
CHECK = '''

def run(function, device):
    """The results, then the inputs, and for each the first that shares its storage."""
    inputs = make_inputs(device)
    tensors = [*function(*inputs), *inputs]
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [tensor.cpu() for tensor in tensors], [storages.index(each) for each in storages]


expected, expected_sharing = run(program, "cpu")
actual, sharing = run(torch.compile(program, fullgraph=True, dynamic=False), "{device}")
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

    def definitions(self) -> str:
        return DEFINITIONS.format(
            inputs=_indented(self.inputs),
            parameters=", ".join(line.target for line in self.inputs),
            statements=_indented(self.statements),
            results=", ".join(self.results),
        )

    def script(self, device: str, comments: Iterable[str]) -> str:
        """It needs only torch, and fails while the defect is there."""
        heading = "".join(f"# {line}\n" for each in comments for line in each.splitlines())
        return heading + self.definitions() + CHECK.format(device=device)

    def load(self) -> tuple[Callable[..., list[Tensor]], Callable[..., list[Tensor]]]:
        """The functions `make_inputs` and `program`."""
        names = self._execute_definitions()
        return names["make_inputs"], names["program"]

    def evaluate(self) -> dict[str, Tensor] | None:
        """Each tensor after an eager run on the CPU, or None if there is no one right answer."""
        names = {**Program()._execute_definitions(), "device": "cpu"}
        lines = (*self.inputs, *self.statements)
        try:
            for line in lines:
                if not line.target and _overlaps([names[name] for name in line.operands]):
                    return None
                exec(str(line), names)
                changed = names[line.target or line.operands[0]]
                if not changed.numel() or changed.abs().max() > LARGEST_VALUE:
                    return None
        except (IndexError, KeyError, NameError, RuntimeError):
            return None
        tensors = {line.target: names[line.target] for line in lines if line.target}
        return tensors if tensors.keys() >= set(self.results) else None

    def _execute_definitions(self) -> dict[str, Any]:
        names: dict[str, Any] = {"__name__": __name__}
        exec(self.definitions(), names)
        return names

    def __str__(self) -> str:
        aliases = [f"{line} (an input)" for line in self.inputs if line.operands]
        return "; ".join(
            [*aliases, *map(str, self.statements), f"return [{', '.join(self.results)}]"]
        )


def _indented(lines: Iterable[Line]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _overlaps(operands: list[Tensor]) -> bool:
    """Eager's own answer then depends on the order in which it visits the elements."""
    written, *read = operands
    storage = written.untyped_storage().data_ptr()
    is_expanded = 0 in written.stride()
    return is_expanded or any(each.untyped_storage().data_ptr() == storage for each in read)


def shared_storage(tensors: list[Tensor]) -> list[int]:
    """For each tensor, the first that shares its storage."""
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [storages.index(each) for each in storages]
