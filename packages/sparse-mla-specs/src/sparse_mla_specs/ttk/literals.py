"""Parses a cell as a Python literal. Nothing is ever executed."""

from __future__ import annotations

import ast
import math
import warnings
from typing import Any

_NAMES = {"inf": math.inf, "nan": math.nan, "true": True, "false": False, "none": None}
# What autocorrect and Chinese input methods make of Python's punctuation.
_PUNCTUATION = str.maketrans(
    "\u2018\u2019\u201c\u201d\uff08\uff09\uff0c\uff1a\u2212\xa0", "''\"\"(),:- "
)


class _Names(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_NAMES[node.id.lower()]) if node.id.lower() in _NAMES else node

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
        why = "only numbers, quoted strings, None, tuples, lists and dicts are read"
    except (RecursionError, MemoryError):
        why = "it is nested too deeply"
    shown = source if len(source) <= 60 else f"{source[:57]}..."
    raise ValueError(f"{shown!r} is not a literal: {why}")
