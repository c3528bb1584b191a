"""triton-ascend's interpreter, with checked memory and the operations that it lacks."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from acl_sim.triton.errors import CannotInterpret, KernelFault
from acl_sim.triton.interpreter.memory import Array, Memory

# The interpreter keeps bfloat16 as integers, and so would add bit patterns.
NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "int1": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"fp{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"int{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
ATOMICS: dict[Any, Callable[[Array, Array], Array]] = {
    ir.ATOMIC_OP.ADD: np.add,
    ir.ATOMIC_OP.FADD: np.add,
    ir.ATOMIC_OP.MAX: np.maximum,
    ir.ATOMIC_OP.UMAX: np.maximum,
    ir.ATOMIC_OP.MIN: np.minimum,
    ir.ATOMIC_OP.UMIN: np.minimum,
    ir.ATOMIC_OP.AND: np.bitwise_and,
    ir.ATOMIC_OP.OR: np.bitwise_or,
    ir.ATOMIC_OP.XOR: np.bitwise_xor,
    ir.ATOMIC_OP.XCHG: lambda old, new: new,
}
# By symbol, less the prefix `__hmf_` and the suffix that gives the type.
LIBDEVICE: dict[str, Callable[..., Array]] = {
    "atan": np.arctan,
    "ilogb": lambda x: np.frexp(x)[1] - 1,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "ldexp": lambda x, exponent: np.ldexp(x, exponent.astype(np.int32)),
    "log1p": np.log1p,
    "pow": np.power,
    "recip": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "round": lambda x: np.trunc(x + np.copysign(np.float64(0.5), x)),
    "tan": np.tan,
    "tanh": np.tanh,
}
SYMBOLS = {
    f"__hmf_{name}{suffix}": function
    for name, function in LIBDEVICE.items()
    for suffix in ("", "f", "Dh", "i")
}


def numpy_type(triton_type: Any) -> np.dtype[Any]:
    scalar = triton_type.scalar
    if scalar.is_ptr():
        return np.dtype(np.uint64)
    if scalar.name not in NUMPY_TYPES:
        raise CannotInterpret(f"tl.{scalar.name}")
    return NUMPY_TYPES[scalar.name]


def to_handle(data: Array, triton_type: Any) -> Any:
    return TensorHandle(data.astype(numpy_type(triton_type), copy=False), triton_type.scalar)


def _unary(function: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda self, x: to_handle(function(x.data), x.dtype)


def _binary(function: Callable[[Array, Array], Array]) -> Callable[..., Any]:
    return lambda self, x, y: self.binary_op(x, y, function)


class Builder(InterpreterBuilder):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.memory = Memory()
        self.codegen_fns["min_dot_size"] = lambda left, right: (1, 1, 1)

    def prepare(self, memory: Memory, grid: Sequence[int], debug: bool) -> None:
        """As on a card, `device_assert` is compiled in only under `debug`."""
        self.memory = memory
        self.set_grid_dim(*grid)
        self.options: Any = dataclasses.replace(self.options, debug=debug, sanitize_overflow=False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("create_", "get_")):
            raise CannotInterpret(name.partition("_")[2])
        raise AttributeError(name)

    def get_int1_ty(self) -> Any:
        return tl.int1

    def get_bf16(self, value: float) -> Any:
        return to_handle(np.array([value]), tl.bfloat16)

    def get_all_ones_value(self, triton_type: Any) -> Any:
        return to_handle(np.array([-1]), triton_type)

    def binary_op(self, left: Any, right: Any, function: Callable[[Array, Array], Array]) -> Any:
        """The interpreter gives a comparison the type of its operands."""
        data = function(left.data, right.data)
        return to_handle(data, tl.int1 if data.dtype == bool else left.dtype)

    def cast_impl(self, source: Any, triton_type: Any) -> Any:
        return to_handle(source.data, triton_type)

    def create_ptr_to_int(self, pointers: Any, triton_type: Any) -> Any:
        return to_handle(self.memory.real_addresses(pointers.data), triton_type)

    create_int_to_ptr = cast_impl

    def create_fp_to_fp(self, source: Any, triton_type: Any, rounding: Any) -> Any:
        if rounding not in (None, ir.ROUNDING_MODE.RTNE):
            raise CannotInterpret("fp_downcast_rounding='rtz'")
        return self.cast_impl(source, triton_type)

    create_erf = _unary(lambda x: interpreter.np_erf_fp64(x.astype(np.float64)))
    create_rsqrt = _unary(lambda x: 1 / np.sqrt(x))
    create_tanh = _unary(np.tanh)
    create_frem = _binary(np.fmod)
    create_mod = _binary(np.remainder)
    create_maxnumf = _binary(np.fmax)
    create_minnumf = _binary(np.fmin)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Any], result: Any, pure: bool
    ) -> Any:
        if symbol not in SYMBOLS:
            raise CannotInterpret(symbol)
        return to_handle(SYMBOLS[symbol](*(operand.data for operand in operands)), result)

    def create_inline_asm(self, *arguments: Any) -> Any:
        raise CannotInterpret("tl.inline_asm_elementwise")

    def create_assert(self, condition: Any, message: str) -> None:
        if not condition.data.all():
            raise KernelFault(f"device_assert failed: {message}")

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *hints: Any) -> Any:
        element = pointers.get_element_ty()
        filler = to_handle(np.zeros(1) if other is None else other.data, element)
        return to_handle(self.memory.load(pointers.data, mask.data, filler.data), element)

    def create_masked_store(self, pointers: Any, values: Any, mask: Any, *hints: Any) -> None:
        values = to_handle(values.data, pointers.get_element_ty())
        self.memory.store(pointers.data, mask.data, values.data)

    def create_atomic_rmw(
        self, operation: Any, pointers: Any, values: Any, mask: Any, *ordering: Any
    ) -> Any:
        found = self.memory.update(pointers.data, mask.data, ATOMICS[operation], values.data)
        return to_handle(found, values.dtype)

    def create_atomic_cas(self, pointers: Any, expected: Any, values: Any, *ordering: Any) -> Any:
        def swap(old: Array, new: Array, wanted: Array) -> Array:
            return np.where(old == wanted, new, old)

        found = self.memory.update(pointers.data, np.array(True), swap, values.data, expected.data)
        return to_handle(found, values.dtype)


BUILDER = Builder()


def to_tensor(data: Array, triton_type: Any) -> Any:
    """The interpreter holds a scalar as an array of one element."""
    scalar = triton_type.scalar
    if not data.shape:
        return tl.tensor(to_handle(data.reshape(1), scalar), scalar)
    return tl.tensor(to_handle(data, scalar), tl.block_type(scalar, list(data.shape)))


def to_array(value: Any) -> Array:
    tensor = tl.semantic.to_tensor(value, BUILDER)
    data: Array = tensor.handle.data
    return data.reshape([int(size) for size in tensor.shape])
