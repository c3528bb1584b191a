"""Points `triton.language` at the interpreter while a kernel runs.

Only then: at other times Triton's real front end checks kernels, for us, torch_npu and Dynamo.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.runtime import interpreter

from acl_sim.triton import reductions, shortcuts
from acl_sim.triton.builder import BUILDER, numpy_type
from acl_sim.triton.source import BUILTINS, as_python

LANGUAGE_LOCK = threading.Lock()
_MISSING = object()


def _with_builder(builtin: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **named: Any) -> Any:
        return builtin(*arguments, **{**named, "_builder": BUILDER})

    return call


def _loop(counter: Callable[..., Any]) -> Callable[..., Any]:
    def loop(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Any:
        bounds = (0, arg1) if arg2 is None else (arg1, arg2)
        return counter(*bounds, 1 if step is None else step)

    return loop


def _static_assert(condition: Any, msg: str = "", **_: Any) -> None:
    if not condition:
        raise AssertionError(f"static_assert failed: {msg}")


def _hint(value: Any, *_: Any, **__: Any) -> Any:
    return value


LANGUAGE: dict[str, Callable[..., Any]] = {
    "reduce": reductions.reduce,
    "associative_scan": reductions.associative_scan,
    "range": _loop(BUILTINS["range"]),
    "parallel": _loop(BUILTINS["range"]),
    "static_range": _loop(range),
    "static_assert": _static_assert,
    **dict.fromkeys(
        ["compile_hint", "max_constancy", "max_contiguous", "multibuffer", "multiple_of"], _hint
    ),
}


@functools.cache
def _replacements() -> dict[tuple[Any, str], Any]:
    owners = (tl, tl.core, tl.math, tl.tensor, tl.extra.cann.libdevice, tl.extra.cann.extension)
    found = {
        (owner, name): _with_builder(member)
        for owner in owners
        for name, member in vars(owner).items()
        if tl.core.is_builtin(member)
    }
    for name in shortcuts.FUNCTIONS:
        found[tl.tensor, name] = shortcuts.with_shortcut(name, found[tl.tensor, name])
    for name, member in LANGUAGE.items():
        found |= {(owner, name): member for owner in (tl, tl.core) if hasattr(owner, name)}
    return {
        **found,
        (tl.tensor, "__index__"): lambda self: int(self.handle.data.item()),
        (tl.tensor, "T"): property(lambda self: tl.trans(self, 1, 0)),
        # The interpreter's types are Triton's own, which keep their sign.
        (tl.dtype, "to_ir"): lambda self, builder: self,
        (interpreter, "_get_np_dtype"): numpy_type,
        (triton.JITFunction, "__call__"): lambda self, *a, **k: as_python(self)(*a, **k),
    }


@contextlib.contextmanager
def interpreting() -> Iterator[None]:
    with LANGUAGE_LOCK, np.errstate(all="ignore"):
        originals = {key: vars(key[0]).get(key[1], _MISSING) for key in _replacements()}
        # A finaliser could free a tensor or a graph, and so wait for this very kernel.
        collects = gc.isenabled()
        gc.disable()
        _set(_replacements())
        try:
            yield
        finally:
            _set(originals)
            if collects:
                gc.enable()


def _set(members: dict[tuple[Any, str], Any]) -> None:
    for (owner, name), member in members.items():
        if member is _MISSING:
            delattr(owner, name)
        else:
            setattr(owner, name, member)
