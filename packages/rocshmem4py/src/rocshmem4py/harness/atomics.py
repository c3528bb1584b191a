"""The 69 atomics, and a model of each. Written apart from the binding's table, to check it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import rocshmem4py

DTYPES = {
    "int": "int32",
    "long": "int64",
    "longlong": "int64",
    "uint32": "uint32",
    "uint64": "uint64",
    "size": "uint64",
    "ptrdiff": "int64",
    "float": "float32",
    "double": "float64",
}
BITWISE = ("uint32", "uint64")
INTEGERS = ("int", "long", *BITWISE, "size", "ptrdiff")
NUMBERS = (*INTEGERS, "float", "double")


@dataclass(frozen=True)
class Operation:
    types: tuple[str, ...]
    operands: int
    model: Callable[..., Any]
    """The new value, from the old one and the operands."""


OPERATIONS = {
    "fetch": Operation(NUMBERS, 0, lambda old: old),
    "set": Operation((*NUMBERS, "longlong"), 1, lambda old, value: value),
    "swap": Operation(NUMBERS, 1, lambda old, value: value),
    "compare_swap": Operation(INTEGERS, 2, lambda old, cond, value: value if old == cond else old),
    "add": Operation((*INTEGERS, "longlong"), 1, operator.add),
    "fetch_add": Operation(INTEGERS, 1, operator.add),
    "inc": Operation((*INTEGERS, "longlong"), 0, lambda old: old + 1),
    "fetch_inc": Operation(INTEGERS, 0, lambda old: old + 1),
    "and": Operation(BITWISE, 1, operator.and_),
    "fetch_and": Operation(BITWISE, 1, operator.and_),
    "or": Operation(BITWISE, 1, operator.or_),
    "fetch_or": Operation(BITWISE, 1, operator.or_),
    "xor": Operation(BITWISE, 1, operator.xor),
    "fetch_xor": Operation(BITWISE, 1, operator.xor),
}


def pairs(*operations: str) -> list[tuple[str, str]]:
    """(type, operation) for each atomic with one of these operations, or with any."""
    return [(ctype, op) for op in operations or OPERATIONS for ctype in OPERATIONS[op].types]


def atomic(ctype: str, op: str) -> Any:
    return getattr(rocshmem4py, f"rocshmem_{ctype}_atomic_{op}")


def fetches(op: str) -> bool:
    return "fetch" in op or "swap" in op


def limits(ctype: str) -> tuple[int, int]:
    info = np.iinfo(DTYPES[ctype])
    return int(info.min), int(info.max)


def wrap(ctype: str, value: Any) -> Any:
    if ctype in ("float", "double"):
        return value
    lowest, highest = limits(ctype)
    return (value - lowest) % (highest - lowest + 1) + lowest


def edge_values(ctype: str) -> list[Any]:
    if ctype in ("float", "double"):
        info = np.finfo(DTYPES[ctype])
        extremes = [info.min, info.max, info.smallest_subnormal, 1 + info.eps]
        return [0.0, -0.0, np.inf, -np.inf, np.nan, *map(float, extremes)]
    lowest, highest = limits(ctype)
    half = np.dtype(DTYPES[ctype]).itemsize * 4
    # Around the middle of the word, a carry crosses it and a narrower comparison errs.
    values = [0, 1, -1, lowest, highest, highest // 2 + 1, (1 << half) - 1, 1 << half]
    return list(dict.fromkeys(wrap(ctype, value) for value in values))
