"""Which of its arguments a kernel loads from and stores to, read from its source."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from triton.runtime.jit import JITFunction

# Stands for a pointer that was made from a number.
ADDRESS = "<address>"


@dataclass
class PointerUses:
    """Each may name too many parameters, but never too few."""

    loaded: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)


@functools.cache
def pointer_uses(function: Any) -> PointerUses:
    flow = _Flow(function)
    uses = PointerUses()
    for call in (each for each in ast.walk(flow.tree) if isinstance(each, ast.Call)):
        name = _name_of(call)
        if isinstance(callee := _resolved(call.func, function.__globals__), JITFunction):
            inner = pointer_uses(callee)
            passed = dict(zip(callee.arg_names, call.args, strict=False))
            passed |= {each.arg: each.value for each in call.keywords}
            uses.stored |= inner.stored & {ADDRESS}
            for parameter, argument in passed.items():
                if parameter in inner.loaded:
                    uses.loaded |= flow.origins(argument)
                if parameter in inner.stored:
                    uses.stored |= flow.origins(argument)
        elif name in ("load", "store") or name.startswith("atomic_"):
            by_name = [each.value for each in call.keywords if each.arg == "pointer"]
            origins = set().union(*map(flow.origins, [*call.args[:1], *by_name, call.func]))
            if name != "store":
                uses.loaded |= origins
            if name != "load":
                uses.stored |= origins
    return uses


class _Flow:
    """The parameters from which each variable may derive, in any order of the statements."""

    def __init__(self, function: Any) -> None:
        self.tree = function.parse()
        self._origins: dict[str, set[str]] = defaultdict(set)
        self._origins.update({name: {name} for name in function.arg_names})
        assignments = [
            (name.id, node.value)
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            for name in ast.walk(target)
            if isinstance(name, ast.Name)
        ]
        has_grown = True
        while has_grown:
            has_grown = False
            for name, value in assignments:
                new = self.origins(value) - self._origins[name]
                self._origins[name] |= new
                has_grown |= bool(new)

    def origins(self, node: ast.AST) -> set[str]:
        match node:
            case ast.Name(id=name):
                return self._origins[name]
            case ast.Attribute(attr="dtype" | "type"):
                return set()
            case ast.Call() if _name_of(node) == "pointer_type":
                return {ADDRESS}
            case ast.Call() if _name_of(node) == "load" or _name_of(node).startswith("atomic_"):
                return set()
        return set().union(*map(self.origins, ast.iter_child_nodes(node)))


def _name_of(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _resolved(node: ast.expr, scope: dict[str, Any]) -> object:
    if isinstance(node, ast.Attribute):
        return getattr(_resolved(node.value, scope), node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None
