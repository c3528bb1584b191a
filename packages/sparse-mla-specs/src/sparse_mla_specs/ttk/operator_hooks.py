"""The plugin's hooks for the operators of `operators.table`, in their torch forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.errors import ArgumentError, require
from sparse_mla_specs.generation.inputs import generator
from sparse_mla_specs.judging.criteria import Comparison
from sparse_mla_specs.kernels.namespaces import Found
from sparse_mla_specs.operators.base import Arguments
from sparse_mla_specs.operators.table import OPERATORS, load_operator
from sparse_mla_specs.ttk.arguments import plain
from sparse_mla_specs.ttk.compare import Result, as_result
from sparse_mla_specs.ttk.operator_rows import operator_recipe


class OperatorHooks:
    def __init__(self, name: str) -> None:
        self.operator = load_operator(name)
        self.home = Found(*OPERATORS[name].homes[0].split("."))

    def customize_inputs(self, *positional: Any, **keywords: Any) -> None:
        own = self._arguments(positional, keywords)
        extras = {key: value for key, value in keywords.items() if key not in own}
        recipe = operator_recipe(self.operator, extras, extras.get("input_ranges"))
        self.operator.fill(own, recipe, generator(str(extras.get("testcase_name")), recipe.seed))

    def golden(self, *positional: Any, **keywords: Any) -> list[Tensor | None]:
        return list(self.operator.golden(self._arguments(positional, keywords)))

    def npu_preprocess(self, *positional: Any, **keywords: Any) -> dict[str, Tensor] | None:
        if "metadata" not in self.operator.tensors:
            return None
        own = self._arguments(positional, keywords)
        slot, device = own.pop("metadata", None), own[self.operator.tensors[0]].device
        on_host = {name: v.cpu() if isinstance(v, Tensor) else v for name, v in own.items()}
        metadata = self.home.schedule(self.operator.metadata_arguments(on_host, device), device)
        if slot is None:
            return {"metadata": metadata}
        require(slot.shape == metadata.shape, "metadata", f"must have shape {metadata.shape}")
        slot.copy_(metadata)
        return None

    def compare(self, *arrays: Any, compare_context: Any = None, **keywords: Any) -> list[Result]:
        """Take the outputs and then their goldens. One verdict covers them all."""
        outputs, goldens = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
        try:
            tensors = getattr(compare_context, "input_tensors", None)
            require(tensors is not None, "compare_context", "must hold the input tensors")
            named = dict(zip(self.operator.tensors, tensors or (), strict=False))
            own = self._arguments((), {**(compare_context.attributes or {}), **named})
            shaped = [_shaped_like(*pair) for pair in zip(outputs, goldens, strict=True)]
            comparison = self.operator.compare(shaped, own)
        except ArgumentError as error:
            comparison = Comparison(False, str(error))
        return [as_result(comparison)] * max(len(outputs), 1)

    def _arguments(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Arguments:
        names = self.operator.positional or (*self.operator.tensors, *self.operator.attributes)
        given = {**keywords, **dict(zip(names, positional, strict=False))}
        own = (*self.operator.tensors, *self.operator.attributes)
        return {name: plain(given[name]) for name in own if given.get(name) is not None}


def _shaped_like(output: Any, golden: Any) -> Any:
    """TTK may hand an output over flattened."""
    output, golden = plain(output), plain(golden)
    if torch.is_tensor(output) and torch.is_tensor(golden) and output.numel() == golden.numel():
        return output.reshape(golden.shape)
    return output
