"""Which arguments a kernel may write through. The race checker needs that before it runs."""

from __future__ import annotations

import ast
from collections import defaultdict
from typing import Any

import triton

WRITERS = ("store", "atomic_", "index_put", "scatter_ub_to_out")
# What these return is data, even though they are given a pointer.
READERS = ("load", "atomic_", "gather_out_to_ub", "custom")


def written_arguments(function: Any) -> set[str]:
    """Errs on the side of writing: it follows every branch."""
    origins: dict[str, set[str]] = defaultdict(set)
    written: set[str] = set()
    for node in ast.walk(ast.parse(function.src)):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for name in _pointer_names(target):
                    origins[name] |= _pointer_names(node.value)
        elif isinstance(node, ast.Call):
            for operand in _written_operands(node, function):
                written |= _pointer_names(operand)
    while more := {origin for name in written for origin in origins[name]} - written:
        written |= more
    return written & set(function.arg_names)


def _written_operands(call: ast.Call, caller: Any) -> list[ast.expr]:
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    callee = _resolve(call.func, caller.__globals__)
    if isinstance(callee, triton.JITFunction) and callee is not caller:
        named |= dict(zip(callee.arg_names, call.args, strict=False))
        return [named[name] for name in written_arguments(callee) if name in named]
    if not _called_name(call).startswith(WRITERS):
        return []
    if callee is None and isinstance(call.func, ast.Attribute):
        return [call.func.value]  # pointer.store(...)
    return call.args[:1] or [named[name] for name in ("pointer", "ptr") if name in named]


def _resolve(node: ast.expr, scope: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_resolve(node.value, scope), node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _called_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _pointer_names(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Call) and _called_name(node).startswith(READERS):
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in _pointer_names(child)}
