"""The implementations of the table's operators that a run tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from accel_testkit import CannotRun, Run
from sparse_mla_specs.generation.storage import copy_pages, copy_with_strides, is_large
from sparse_mla_specs.kernels.namespaces import Found, find_operators
from sparse_mla_specs.kernels.targets import identify_card, load_function
from sparse_mla_specs.operators.base import Arguments, Operator
from sparse_mla_specs.operators.table import OPERATORS, load_operator
from sparse_mla_specs.reference.threads import single_threaded
from sparse_mla_specs.spec.chips import CHIPS, chip_of_soc


@dataclass(frozen=True)
class OperatorTarget:
    title: str
    operator: Operator
    function: Callable[..., Any]
    chip: str
    device: torch.device
    found: Found | None = None
    """Where a server's operator was found. Only that one is handed a schedule."""

    def __call__(self, arguments: Arguments) -> Sequence[Any]:
        """The function gets copies, so it cannot change what judges it."""
        copies = {name: self._copy(name, arguments) for name in arguments}
        if self.found:
            copies = self.operator.for_namespace(copies, self.found.namespace)
            if "metadata" in self.operator.tensors:
                keywords = self.operator.metadata_arguments(arguments, self.device)
                copies["metadata"] = self.found.schedule(keywords, self.device)
        returned = self.function(copies.pop(self.operator.tensors[0]), **copies)
        outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
        outputs += [copies[name] for name in self.operator.written]
        return [output.cpu() if isinstance(output, Tensor) else output for output in outputs]

    def _copy(self, name: str, arguments: Arguments) -> Any:
        value = arguments[name]
        if not isinstance(value, Tensor):
            return value
        # Not every device can copy FP8 tensors.
        plain = value.view(torch.uint8) if value.dtype.itemsize == 1 else value
        table = arguments.get(self.operator.paged.get(name, ""))
        if table is not None and is_large(value):
            return copy_pages(plain, table, self.device).view(value.dtype)
        return copy_with_strides(plain, self.device).view(value.dtype)


def cpu_target(name: str, chip: str) -> OperatorTarget:
    operator = load_operator(name)
    kernel = single_threaded()(operator.cpu_kernel(chip))
    return OperatorTarget("our CPU kernel", operator, kernel, chip, torch.device("cpu"))


def choose_operators(run: Run) -> dict[str, list[OperatorTarget]]:
    """Return the operator that was asked for, or else all that the node has."""
    asked, reference = run.options["operator"], run.options["op"]
    if asked not in OPERATORS and (asked or reference or run.options["cases"]):
        return {}
    if run.device == "npu":
        device, chip = torch.device("npu", run.card), identify_card(run)[0]
    else:
        usual = OPERATORS[asked].chips[0] if asked else "950"
        device, chip = (
            torch.device("cpu"),
            run.options["chip"] or chip_of_soc(run.stack.chip) or usual,
        )
    if asked and chip not in OPERATORS[asked].chips:
        raise CannotRun(f"{asked} is not built for {CHIPS[chip].title}")

    def implementations(name: str) -> list[OperatorTarget]:
        operator = load_operator(name)
        if reference:
            return [OperatorTarget(reference, operator, load_function(reference), chip, device)]
        if run.device != "npu":
            return [cpu_target(name, chip)]
        return [
            OperatorTarget(str(found), operator, found.function(), chip, device, found)
            for found in find_operators(OPERATORS[name].homes, "metadata" in operator.tensors)
        ]

    names = [asked] if asked else [name for name in OPERATORS if chip in OPERATORS[name].chips]
    chosen = {name: targets for name in names if (targets := implementations(name))}
    if asked and not chosen:
        homes = ", ".join(OPERATORS[asked].homes)
        raise CannotRun(f"{asked} is none of torch.ops.{homes} on this node")
    return chosen
