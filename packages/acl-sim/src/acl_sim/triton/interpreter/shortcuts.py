"""Address arithmetic without Triton's type rules, which take most of a kernel's time.

The rules run once for each combination of types and shapes. Later calls reuse the type that they
gave, and go straight to NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from acl_sim.triton.interpreter.memory import Array

Method = Callable[[Any, Any], Any]
# For these, NumPy's promotion and broadcasting are Triton's.
PLAIN_TYPES = {"int1", "int32", "int64"}
FUNCTIONS: dict[str, Callable[[Any, Any], Array]] = {
    "__add__": np.add,
    "__radd__": np.add,
    "__sub__": np.subtract,
    "__mul__": np.multiply,
    "__rmul__": np.multiply,
    "__lt__": np.less,
    "__le__": np.less_equal,
    "__gt__": np.greater,
    "__ge__": np.greater_equal,
    "__and__": np.bitwise_and,
    "__or__": np.bitwise_or,
}
MAX_REMEMBERED = 4096


def _kind(operand: Any) -> object:
    """All that the type rules look at, or None for an operand that must take the long way."""
    if type(operand) is int:
        return int if -(2**31) <= operand < 2**31 else None
    if isinstance(operand, tl.tensor) and operand.dtype.name in PLAIN_TYPES:
        return operand.dtype.name, operand.handle.data.shape, len(operand.shape)
    return None


def with_shortcut(name: str, method: Method) -> Method:
    function, is_bitwise = FUNCTIONS[name], name in ("__and__", "__or__")
    earlier: dict[object, dict[str, Any]] = {}

    def operate(left: Any, right: Any) -> Any:
        kinds = _kind(left), _kind(right)
        if members := earlier.get(kinds):
            data = function(left.handle.data, right if kinds[1] is int else right.handle.data)
            result = tl.tensor.__new__(tl.tensor)
            vars(result).update(members, handle=TensorHandle(data, members["dtype"]))
            return result
        result = method(left, right)
        # Arithmetic on one bit wraps in Triton, and saturates in NumPy.
        has_bit = any(isinstance(kind, tuple) and kind[0] == "int1" for kind in kinds)
        is_plain = None not in kinds and (not has_bit or (is_bitwise and kinds[1] is not int))
        if is_plain and len(earlier) < MAX_REMEMBERED:
            earlier[kinds] = {**vars(result), "handle": None}
        return result

    return operate
