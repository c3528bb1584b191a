"""Every private name of torch and torch_npu that the suite uses. They move between releases."""

from __future__ import annotations

import contextlib
import importlib
import io
import logging
import os
import sys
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

AUTOTUNER_LOGGER = "torch_npu._inductor.config"
REINPLACING = "the reinplacing pass"
_INDUCTOR = "torch._inductor"


def _skip_pass(*arguments: Any) -> None:
    """Takes the place of a pass over the graph."""


# A wrong answer is put down to the first of these without which it is right.
OPTIMISATIONS: dict[str, tuple[str, str, Any]] = {
    REINPLACING: (
        f"{_INDUCTOR}.fx_passes.post_grad",
        "reinplace_inplaceable_ops",
        _skip_pass,
    ),
    "the removal of no-ops": (f"{_INDUCTOR}.fx_passes.post_grad", "remove_noop_ops", _skip_pass),
    "torch_npu's graph passes": (
        "torch_npu._inductor.fx_passes.ascend_custom_passes",
        "run_register_post_custom_passes",
        _skip_pass,
    ),
    "persistent reductions": (f"{_INDUCTOR}.config", "triton.persistent_reductions", False),
    "fusion": (f"{_INDUCTOR}.config", "max_fusion_size", 1),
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
    # Some releases of torch_npu always write a debug trace, by default into the working folder.
    if cache := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        find("torch._dynamo", "config").debug_dir_root = cache
    for module, settings in SETTINGS.items():
        for name, value in settings.items():
            if find(module, name) is not ABSENT:
                setattr(importlib.import_module(module), name, value)


@contextlib.contextmanager
def caches_turned_on() -> Iterator[None]:
    with (
        find(f"{_INDUCTOR}.config", "patch")(fx_graph_cache=True, autotune_local_cache=True),
        find("torch._functorch.config", "patch")(enable_autograd_cache=True),
    ):
        yield


def turned_off(optimisation: str) -> contextlib.AbstractContextManager[Any]:
    """It changes nothing where this stack lacks the optimisation."""
    name, attribute, value = OPTIMISATIONS[optimisation]
    if name.partition(".")[0] not in sys.modules:
        return contextlib.nullcontext()
    if name.endswith(".config"):
        setting: contextlib.AbstractContextManager[Any] = find(name, "patch")(attribute, value)
        return setting
    if find(name, attribute) is ABSENT:
        return contextlib.nullcontext()
    return mock.patch.object(importlib.import_module(name), attribute, value)


@contextlib.contextmanager
def autotuner_log() -> Iterator[io.StringIO]:
    """On a card a kernel first runs in torch_npu's autotuner, which logs why it failed, and raises
    only that no candidate is runnable."""
    text = io.StringIO()
    logger, handler = logging.getLogger(AUTOTUNER_LOGGER), logging.StreamHandler(text)
    logger.addHandler(handler)
    try:
        yield text
    finally:
        logger.removeHandler(handler)


def first_cause(error: BaseException) -> BaseException:
    """Dynamo and Inductor each wrap the error of the stage below."""
    while inner := getattr(error, "inner_exception", None) or error.__cause__:
        error = inner
    return error


def is_refusal_of_every_tiling(error: BaseException) -> bool:
    return type(first_cause(error)).__name__ == "NoTritonConfigsError"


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
