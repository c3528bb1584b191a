"""Parses a cell as a Python literal, with plain arithmetic. Nothing is ever executed."""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

_NAMES = {
    "inf": math.inf,
    "nan": math.nan,
    "true": True,
    "false": False,
    "none": None,
    "null": None,
}
# What autocorrect and Chinese input methods make of Python's punctuation.
_PUNCTUATION = str.maketrans(
    "\u2018\u2019\u201c\u201d\uff08\uff09\uff0c\uff1a\u2212\xa0", "''\"\"(),:- "
)
_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_MAX_REPEATED_ITEMS = 2**16


class _Names(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_NAMES[node.id.lower()]) if node.id.lower() in _NAMES else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        """Work out `512 ** -0.5` or `[128] * 4`, within bounds."""
        left, right = (ast.literal_eval(self.visit(side)) for side in (node.left, node.right))
        if isinstance(node.op, ast.Mult) and isinstance(left, list | tuple) and type(right) is int:
            is_flat = not any(isinstance(item, list | tuple | dict) for item in left)
            if not is_flat or len(left) * right > _MAX_REPEATED_ITEMS:
                raise SyntaxError(f"only flat lists are repeated, to {_MAX_REPEATED_ITEMS} items")
            repeated: Any = left * right
            return ast.Constant(repeated)
        if type(node.op) not in _ARITHMETIC or not {type(left), type(right)} <= {int, float}:
            return node
        if max(abs(left), abs(right)) > 2**63 or (isinstance(node.op, ast.Pow) and right > 64):
            raise OverflowError
        return ast.Constant(_ARITHMETIC[type(node.op)](left, right))

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        if len(set(keys)) < len(keys):
            raise SyntaxError("a key is given twice")
        return self.generic_visit(node)


def parse_literal(text: str) -> Any:
    """Return None for an empty cell. Raises ValueError for anything but a literal."""
    source = " ".join(text.translate(_PUNCTUATION).split("\n")).strip()
    if not source:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(_Names().visit(ast.parse(source, mode="eval")))
    except SyntaxError as error:
        why = error.msg
    except (ValueError, TypeError):
        why = "only numbers, arithmetic, quoted strings, None, tuples, lists and dicts are read"
    except ArithmeticError:
        why = "its arithmetic overflows or divides by zero"
    except (RecursionError, MemoryError):
        why = "it is nested too deeply"
    shown = source if len(source) <= 60 else f"{source[:57]}..."
    raise ValueError(f"{shown!r} is not a literal: {why}")
