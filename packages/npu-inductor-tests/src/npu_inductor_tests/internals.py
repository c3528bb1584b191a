"""Every private name of torch and torch_npu that the suite uses. They move between releases."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from accel_testkit import CannotRun

ABSENT: Any = object()
# A cache could answer with another release's code. The others make Dynamo run eager code silently.
SETTINGS = {
    "torch._inductor.config": {
        "fx_graph_cache": False,
        "fx_graph_remote_cache": False,
        "autotune_local_cache": False,
        "autotune_remote_cache": False,
        "cpp_wrapper": False,
    },
    "torch._functorch.config": {
        "enable_autograd_cache": False,
        "enable_remote_autograd_cache": False,
    },
    "torch._dynamo.config": {
        "suppress_errors": False,
        "fail_on_recompile_limit_hit": True,
        "fail_on_cache_limit_hit": True,
        "automatic_dynamic_local_pgo": False,
    },
}


def find(module: str, name: str) -> Any:
    """`ABSENT` if this release lacks it. A module that exists but cannot be loaded still raises."""
    try:
        return getattr(importlib.import_module(module), name, ABSENT)
    except ModuleNotFoundError as error:
        if error.name and f"{module}.".startswith(f"{error.name}."):
            return ABSENT
        raise


def apply_settings() -> None:
    for module, settings in SETTINGS.items():
        for name, value in settings.items():
            if find(module, name) is not ABSENT:
                setattr(importlib.import_module(module), name, value)


def indirect_memory_mode() -> Any:
    """The mode that torch_npu really took: it turns a misspelt one into the default."""
    return find("torch_npu._inductor.config", "inductor_indirect_memory_mode")


def graph_lowering() -> Any:
    lowering = find("torch._inductor.graph", "GraphLowering")
    if not hasattr(lowering, "save_output_code"):
        raise CannotRun(
            f"torch {torch.__version__} has no GraphLowering.save_output_code, "
            "so the suite cannot see the generated code"
        )
    return lowering


@contextlib.contextmanager
def fresh_compilation() -> Iterator[list[str]]:
    """Forgets what was compiled, and collects each wrapper, even one that then fails to load."""
    wrappers: list[str] = []

    def save(code: str) -> None:
        if code not in wrappers:
            wrappers.append(code)

    torch.compiler.reset()
    with mock.patch.object(graph_lowering(), "save_output_code", save):
        yield wrappers
