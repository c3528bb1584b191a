"""Runs the operator inside a captured graph, as a server does when it decodes."""

from __future__ import annotations

import importlib
from typing import Any

from torch import Tensor

from sparse_mla_specs.kernels.targets import Arguments, Target


class CapturedCall:
    """Captures one call. As in vllm-ascend, the schedule is built outside the graph."""

    def __init__(self, target: Target, arguments: Arguments) -> None:
        self._target = target
        self._npu = importlib.import_module("torch_npu").npu
        self._inputs = target.to_device(arguments)
        keywords = dict(self._inputs)
        q = keywords.pop("q")
        # The first call may compile or allocate, which a capture forbids.
        target.operator(q, **keywords)
        self._npu.synchronize()
        self._graph = self._npu.NPUGraph()
        with self._npu.graph(self._graph):
            self._outputs = target.operator(q, **keywords)

    def replay(self, arguments: Arguments) -> list[Any]:
        """Take arguments with the captured shapes and attributes, and any contents."""
        for name, value in self._target.to_device(arguments).items():
            if isinstance(value, Tensor):
                self._inputs[name].copy_(value)
        self._graph.replay()
        self._npu.synchronize()
        return [output.cpu() for output in self._outputs]
