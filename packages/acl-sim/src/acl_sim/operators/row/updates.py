"""Which outputs a call updates, so that what they held before counts among its inputs.

--shapes-only needs this: a result is real only if all that went into it was. So in doubt, an output
is updated.
"""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Mapping

from acl_sim.operators.row.binding import bound_names, names_in_body
from acl_sim.operators.row.model import Function, Operator

# These say nothing of a tensor's values.
ATTRIBUTES = {"size", "numel", "dim", "dtype", "element_size", "is_floating_point", "is_signed"}
FUNCTIONS = {"expand_as", "zeros_like", "empty_like", "len", "dtype", "is_same_view"}
OVERWRITING_METHODS = {"copy_", "fill_", "zero_"}
# Their bodies pass an output on, but only for its shape or type.
OVERWRITING_ROWS = {"aclnnMuls", "aclnnKlDivBackward", "aclnnLSTM", "aclnnGRU", "aclopDynamicRNN"}


def updated_parameters(operator: Operator) -> set[str]:
    written = {each.name for each in operator.parameters if each.type.written}
    named = written & names_in_body(operator)
    if operator.is_users:
        return named
    if operator.sets_shapes or operator.name in OVERWRITING_ROWS:
        return set()
    if isinstance(operator.body, str):
        tree = ast.parse(f"({operator.body})", mode="eval").body
        if _overwrites(tree):
            return set()
        callees = {each.__name__: each for each in operator.uses}
        return {name for name in named if _reads(tree, name, callees)}
    bound = bound_names(operator, operator.body)
    return {row for own, row in bound.items() if row in named and _is_read_by(operator.body, own)}


def _overwrites(body: ast.expr) -> bool:
    call = body.elt if isinstance(body, ast.ListComp) else body
    match call:
        case ast.Call(func=ast.Attribute(value=ast.Name(), attr=method)):
            return method in OVERWRITING_METHODS
    return False


def _is_read_by(function: Function, parameter: str) -> bool:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    callees = {
        name: each for name, each in function.__globals__.items() if inspect.isfunction(each)
    }
    return _reads(tree, parameter, callees)


def _reads(node: ast.AST, name: str, callees: Mapping[str, Function]) -> bool:
    def is_it(other: ast.AST) -> bool:
        return isinstance(other, ast.Name) and other.id == name

    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Attribute(value=value, attr=attribute) if is_it(value):
            return attribute not in ATTRIBUTES
        case ast.keyword(arg="out", value=value) if is_it(value):
            return False
        case ast.IfExp(test=test, body=body) if ast.unparse(test) == f"{name}.numel()":
            children = [body]  # otherwise it is empty
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot()]) if is_it(left):
            return False
        case ast.Call(func=ast.Name(id=callee), args=arguments) if callee in callees:
            passed = zip(inspect.signature(callees[callee]).parameters, arguments, strict=False)
            if any(is_it(each) and _is_read_by(callees[callee], own) for own, each in passed):
                return True
            children = [each for each in children if not is_it(each)]
        case ast.Call(func=ast.Name(id=callee) | ast.Attribute(attr=callee)) if callee in FUNCTIONS:
            children = [each for each in children if not is_it(each)]
    return is_it(node) or any(_reads(each, name, callees) for each in children)
