"""Turns a Triton function's source into Python that means what Triton's compiler makes of it."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import triton.language as tl

from acl_sim.triton.errors import CannotInterpret
from acl_sim.triton.interpreter.builder import BUILDER

FILE_PREFIX = "<triton "


def _assigned(value: Any) -> Any:
    """A number becomes a tensor when it is assigned."""
    if isinstance(value, tl.constexpr):
        value = value.value
    return tl.semantic.to_tensor(value, BUILDER) if isinstance(value, int | float) else value


def _truth(value: Any) -> bool:
    """Not `__bool__`: Triton's own code takes every tensor to be true."""
    return bool(value.handle.data.item() if isinstance(value, tl.tensor) else value)


def _logical(name: str, *operands: Callable[[], Any]) -> Any:
    """`and` and `or` work lane by lane, and cut short only on constants."""
    result = operands[0]()
    for operand in operands[1:]:
        if isinstance(result, tl.tensor):
            result = getattr(result, f"logical_{name}")(_assigned(operand()))
        elif bool(result) == (name == "and"):
            result = operand()
    return result


def _not(value: Any) -> Any:
    return value.__not__() if isinstance(value, tl.tensor) else not value


def _range(*bounds: Any) -> Iterator[Any]:
    """A loop's counter is a tensor, with Triton's division and overflow."""
    return map(_assigned, range(*bounds))


def _extreme(on_constants: Callable[..., Any], name: str) -> Callable[..., Any]:
    def choose(*values: Any) -> Any:
        if any(isinstance(value, tl.tensor) for value in values):
            return functools.reduce(getattr(tl, name), values)
        return on_constants(*values)

    return choose


BUILTINS = {
    "min": _extreme(min, "minimum"),
    "max": _extreme(max, "maximum"),
    "range": _range,
    "print": lambda *values: tl.device_print(*values),
    **{f"_acl_sim{each.__name__}": each for each in (_assigned, _truth, _logical, _not)},
}


def _call(function: Callable[..., Any], *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(f"_acl_sim{function.__name__}", ast.Load()), list(arguments), [])


class Rewriter(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _call(_assigned, self.visit(node.value))
        return node

    def visit_If(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _call(_truth, node.test)
        return node

    visit_IfExp = visit_While = visit_If

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        check = ast.Call(ast.Name("_acl_sim_assert", ast.Load()), [node.test], [])
        check.args += [node.msg] if node.msg else []
        return ast.copy_location(ast.Expr(check), node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        nothing = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(nothing, self.visit(value)) for value in node.values]
        return _call(_logical, ast.Constant(type(node.op).__name__.lower()), *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call(_not, node.operand) if isinstance(node.op, ast.Not) else node


def translate(function: Any, global_names: Mapping[str, Any]) -> Callable[..., Any]:
    """`function` is a `JITFunction`."""
    tree = ast.fix_missing_locations(Rewriter().visit(ast.parse(function.src)))
    file = f"{FILE_PREFIX}{function.__name__} {hash(function.src):x}>"
    linecache.cache[file] = (len(function.src), None, function.src.splitlines(True), file)
    scope = {**BUILTINS, "_acl_sim_assert": _device_assert, **global_names}
    defined: dict[str, Callable[..., Any]] = {}
    exec(compile(tree, file, "exec"), scope, defined)
    return defined[function.__name__]


def _device_assert(condition: Any, message: str = "") -> None:
    tl.device_assert(condition, message)


def require_known_names(function: Any) -> None:
    """A name that this Triton lacks is refused at once, not in the middle of a stream."""
    for node in ast.walk(ast.parse(function.src)):
        if isinstance(node, ast.Attribute):
            module = _module_of(node.value, function.__globals__)
            if module and module.__name__.startswith("triton.") and not hasattr(module, node.attr):
                raise CannotInterpret(ast.unparse(node))


def _module_of(node: ast.expr, scope: dict[str, Any]) -> ModuleType | None:
    found = None
    if isinstance(node, ast.Name):
        found = scope.get(node.id)
    elif isinstance(node, ast.Attribute):
        found = getattr(_module_of(node.value, scope), node.attr, None)
    return found if isinstance(found, ModuleType) else None
