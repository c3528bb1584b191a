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
from triton.triton_patch.language import semantic

from acl_sim.triton.interpreter import reductions, shortcuts, slices
from acl_sim.triton.interpreter.builder import BUILDER, numpy_type, to_array, to_tensor
from acl_sim.triton.interpreter.source import BUILTINS, translate

_LOCK = threading.Lock()
_MISSING = object()
_originals: dict[tuple[Any, str], Any] = {}


def _with_builder(builtin: Callable[..., Any]) -> Callable[..., Any]:
    # A module that is imported while a kernel runs may keep this, and give it to the front end.
    @functools.wraps(builtin)
    def call(*arguments: Any, _builder: Any = None, **named: Any) -> Any:
        return builtin(*arguments, **named, _builder=_builder or BUILDER)

    return call


def _instead_of(original: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    if not tl.core.is_builtin(original):
        return replacement

    @functools.wraps(original)
    def call(*arguments: Any, _builder: Any = None, **named: Any) -> Any:
        if _builder in (None, BUILDER):
            return replacement(*arguments, **named)
        return original(*arguments, **named, _builder=_builder)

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


def _saturating(cast: Callable[..., Any]) -> Callable[..., Any]:
    """triton-ascend leaves saturation to its compiler, as a hint."""

    def call(value: Any, dtype: Any, builder: Any, rounding: Any = None, mode: Any = None) -> Any:
        result = cast(value, dtype, builder, rounding)
        if mode != "saturate" or not result.dtype.is_int() or result.dtype.is_bool():
            return result
        source, values = to_array(value), to_array(result).copy()
        if value.dtype.is_floating():
            source = source.astype(np.float64)
        limits = np.iinfo(values.dtype)
        values[source <= limits.min] = limits.min
        values[source >= limits.max] = limits.max
        return to_tensor(values, result.dtype)

    return call


LANGUAGE: dict[str, Callable[..., Any]] = {
    "reduce": reductions.reduce,
    "associative_scan": reductions.associative_scan,
    "range": _loop(BUILTINS["range"]),
    "parallel": _loop(BUILTINS["range"]),
    "static_range": _loop(range),
    "static_assert": _static_assert,
    **{function.__name__: function for function in slices.FUNCTIONS},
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
        for owner in owners:
            if name in vars(owner):
                found[owner, name] = _instead_of(vars(owner)[name], member)
    return {
        **found,
        (semantic, "cast"): _saturating(semantic.cast),
        (semantic, "compile_hint"): _hint,
        (tl.tensor, "__index__"): lambda self: int(self.handle.data.item()),
        (tl.tensor, "T"): property(lambda self: tl.trans(self, 1, 0)),
        # The interpreter's types are Triton's own, which keep their sign.
        (tl.dtype, "to_ir"): lambda self, builder: self,
        (interpreter, "_get_np_dtype"): numpy_type,
        (triton.JITFunction, "__call__"): lambda self, *a, **k: as_python(self)(*a, **k),
    }


def as_python(function: Any) -> Callable[..., Any]:
    """For use while interpreting. The result is kept on the `JITFunction`, and dies with it."""
    if "_acl_sim_python" not in vars(function):
        # A module may have bound a builtin to a name of its own.
        by_identity = {id(_originals[key]): member for key, member in _replacements().items()}
        names = function.__globals__.copy()
        names = {name: by_identity.get(id(value), value) for name, value in names.items()}
        function._acl_sim_python = translate(function, names)
    translated: Callable[..., Any] = function._acl_sim_python
    return translated


@contextlib.contextmanager
def language_lock() -> Iterator[None]:
    with _LOCK:
        # A finaliser could free a tensor or a graph, and so wait for a kernel that needs the lock.
        collects = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collects:
                gc.enable()


@contextlib.contextmanager
def interpreting() -> Iterator[None]:
    with language_lock(), np.errstate(all="ignore"):
        for owner, name in _replacements():
            _originals[owner, name] = vars(owner).get(name, _MISSING)
        _set(_replacements())
        try:
            yield
        finally:
            _set(_originals)


def _set(members: dict[tuple[Any, str], Any]) -> None:
    for (owner, name), member in members.items():
        if member is _MISSING:
            delattr(owner, name)
        else:
            setattr(owner, name, member)
