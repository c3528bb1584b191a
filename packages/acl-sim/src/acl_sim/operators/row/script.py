"""Turns a row's body and rules into TorchScript. Only this module and script.cpp know of it."""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping

from acl_sim.operators.row.binding import bound_names
from acl_sim.operators.row.facts import FAMILIES, Relation, facts_of
from acl_sim.operators.row.model import Function, Operator, Parameter
from acl_sim.operators.row.relations import FORMS, applies, can_broadcast, filled, in_words
from acl_sim.operators.row.sim import PARAMETER_NULL

# TorchScript knows a dtype by its number in c10::ScalarType.
SCALAR_TYPES = {
    "uint8": 0,
    "int8": 1,
    "int16": 2,
    "int32": 3,
    "int64": 4,
    "float16": 5,
    "float32": 6,
    "float64": 7,
    "bool": 11,
    "bfloat16": 15,
}
TYPE_NAMES = {"list": "List", "tuple": "Tuple", "dict": "Dict", "Scalar": "number", "DType": "int"}


def body_script(operator: Operator) -> str:
    if not isinstance(operator.body, str):
        return function_script(operator, operator.body)
    return _kernel(operator, _definitions(operator.uses), f"return {operator.body}")


def function_script(operator: Operator, function: Function) -> str:
    passed = ", ".join(f"{own}={row}" for own, row in bound_names(operator, function).items())
    return _kernel(operator, _definitions([function]), f"return {function.__name__}({passed})")


def declared_rule_scripts(operator: Operator) -> list[str]:
    """What a card refuses, and then what is not modelled, which --lenient must still reach."""
    groups = [list(_refusals(operator)), list(_unmodelled(operator))]
    return [_kernel(operator, "", "\n".join(lines)) for lines in groups if lines]


def relation_scripts(operator: Operator) -> list[str]:
    facts = facts_of(operator)
    by_name = dict(zip(facts.parameters, operator.parameters, strict=True))
    checks = [
        _relation_check(relation, families, by_name)
        for relation, families in facts.relations.items()
        if relation.name in FORMS and applies(relation, [by_name[n] for n in relation.arguments])
    ]
    if not checks:
        return []
    if any(relation.unless_empty for relation in facts.relations):
        checks[:0] = ["has_empty = False", *map(_emptiness_check, operator.parameters)]
    uses = [can_broadcast] if any(each.name == "broadcast" for each in facts.relations) else []
    return [_kernel(operator, _definitions(uses), "\n".join(filter(None, checks)))]


def _emptiness_check(parameter: Parameter) -> str:
    if parameter.type.holds_tensors:
        return _for_each(parameter, f"{_item(parameter)}.numel() == 0", "has_empty = True")
    if "List[" in parameter.type.in_script:
        name = parameter.name
        return f"if {name} is not None and len({name}) == 0:\n    has_empty = True"
    return ""


def _relation_check(
    relation: Relation, families: Collection[str], by_name: Mapping[str, Parameter]
) -> str:
    form, parameters = FORMS[relation.name], [by_name[name] for name in relation.arguments]
    guards = [] if len(families) == len(FAMILIES) else [f"sim.chip() in {list(families)}"]
    guards += ["not has_empty"] if relation.unless_empty else []
    if relation.name == "present":
        test = " and ".join([*guards, f"{parameters[0].name} is None"])
        return f"if {test}:\n    sim.refuse({in_words(relation)!r}, {PARAMETER_NULL})"
    heads = [f"if {' and '.join([*guards, *(f'{p.name} is not None' for p in parameters)])}:"]
    lists = [p for p in parameters if form.is_for_each and "List[" in p.type.in_script]
    if lists:
        names = ", ".join(each.name for each in lists)
        elements = f"zip({names})" if len(lists) > 1 else names
        heads.append(f"for {', '.join(map(_item, lists))} in {elements}:")
        heads.append(f"if {' and '.join(f'{_item(each)} is not None' for each in lists)}:")
    values = [_item(each) if each in lists else each.name for each in parameters]
    heads.append(f"if {filled(form.is_broken, relation, values)}:")
    shown = " + ' and ' + ".join(f"str({form.shown.format(each)})" for each in values)
    lines = [*heads, f"sim.refuse({in_words(relation) + ', but got '!r} + {shown})"]
    return "\n".join("    " * depth + line for depth, line in enumerate(lines))


def _kernel(operator: Operator, helpers: str, statements: str) -> str:
    parameters = ", ".join(f"{each.name}: {each.type.in_script}" for each in operator.parameters)
    return f"{helpers}\ndef kernel({parameters}):\n{textwrap.indent(statements, '    ')}\n"


def _refusals(operator: Operator) -> Iterator[str]:
    for parameter in operator.parameters:
        name, item = parameter.name, _item(parameter)
        for declared, verb, value in [
            (operator.dtypes, "is", "sim.dtype({})"),
            (operator.ranks, "has the rank", "{}.dim()"),
            (operator.formats, "has the format", "sim.format({})"),
            (operator.allowed, "is", "{}"),
        ]:
            if name in declared:
                choices = ", ".join(map(str, declared[name]))
                reason = f"{f'{name} {verb} '!r} + str({value.format(item)})"
                reason += f" + ', but Ascend' + sim.chip() + {f' takes {choices}'!r}"
                test = _differs(value.format(item), declared[name])
                yield _for_each(parameter, test, f"sim.refuse({reason})")


def _unmodelled(operator: Operator) -> Iterator[str]:
    if operator.channels_first:
        first = operator.parameters[0]
        format_ = f"sim.format({_item(first)})"
        test = f"{format_} in ['NHWC', 'NDHWC']"
        yield _for_each(first, test, f"sim.not_modelled('the format ' + {format_})")
    for parameter in operator.parameters:
        if parameter.name not in operator.only:
            continue
        values = [each for each in operator.only[parameter.name] if each is not None]
        item = _item(parameter)
        if values:
            test, what = _differs(item, values), f"'{parameter.name}=' + str({item})"
        else:
            is_tensor = parameter.type.holds_tensors
            test, what = f"{item}.numel() > 0" if is_tensor else "True", repr(parameter.name)
        yield _for_each(parameter, test, f"sim.not_modelled({what})")


def _item(parameter: Parameter) -> str:
    return f"{parameter.name}_item"


def _differs(value: str, choices: Collection[object]) -> str:
    return " and ".join(f"{value} != {choice!r}" for choice in choices)


def _for_each(parameter: Parameter, test: str, action: str) -> str:
    """Tests the argument, or in turn each of its elements. None passes."""
    name, in_script = parameter.name, parameter.type.in_script
    item = _item(parameter)
    elements = name if "List[" in in_script else f"[{name}]"
    return textwrap.dedent(f"""\
        if {name} is not None:
            for {item} in {elements}:
                if {item} is not None and {test}:
                    {action}""")


def _definitions(functions: Iterable[Function]) -> str:
    """The functions and all that they call, each before its first use."""
    sources: dict[Function, str] = {}

    def add(function: Function) -> None:
        if function not in sources:
            source, callees = _translate(function)
            for callee in callees:
                add(callee)
            sources[function] = source

    for function in functions:
        add(function)
    return "\n\n".join(sources.values())


@functools.cache
def _translate(function: Function) -> tuple[str, list[Function]]:
    translator = _Translator(function)
    tree = translator.visit(ast.parse(textwrap.dedent(inspect.getsource(function))))
    return ast.unparse(ast.fix_missing_locations(tree)), translator.callees


class _Translator(ast.NodeTransformer):
    """Respells types and f-strings, puts in the module's constants, and notes the calls."""

    def __init__(self, function: Function) -> None:
        self.callees: list[Function] = []
        self._globals = function.__globals__
        self._locals = function.__code__.co_varnames + function.__code__.co_cellvars

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if ast.get_docstring(node):
            del node.body[0]
        self.generic_visit(node)
        for argument in node.args.args + node.args.kwonlyargs:
            argument.annotation = argument.annotation and _annotation(argument.annotation)
        # Inference copes with one `return`, and is kinder than a declared type.
        returns = [each for each in ast.walk(node) if isinstance(each, ast.Return)]
        node.returns = _annotation(node.returns) if node.returns and len(returns) > 1 else None
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        node.annotation = _annotation(node.annotation)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if ast.unparse(node.value) == "torch" and node.attr in SCALAR_TYPES:
            return ast.Constant(SCALAR_TYPES[node.attr])
        return self.generic_visit(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        parts = [
            f"str({ast.unparse(self.visit(part.value))})"
            if isinstance(part, ast.FormattedValue)
            else ast.unparse(part)
            for part in node.values
        ]
        return ast.parse(" + ".join(parts), mode="eval").body

    def visit_Name(self, node: ast.Name) -> ast.AST:
        value = None if node.id in self._locals else self._globals.get(node.id)
        if inspect.isfunction(value):
            self.callees.append(value)
            return ast.Name(value.__name__)
        if isinstance(value, int | float | str | list):
            return ast.parse(repr(value), mode="eval").body
        return node


def _annotation(node: ast.expr) -> ast.expr:
    match node:
        case ast.BinOp(left=left, right=ast.Constant(value=None)):
            return ast.Subscript(ast.Name("Optional"), _annotation(left))
        case ast.Subscript(value=generic, slice=inner):
            return ast.Subscript(_annotation(generic), _annotation(inner))
        case ast.Tuple(elts=elements):
            return ast.Tuple([_annotation(each) for each in elements])
        case ast.Name(id="Places"):
            return ast.parse("Tuple[Tensor, List[int], List[int]]", mode="eval").body
        case ast.Name(id=name):
            return ast.Name(TYPE_NAMES.get(name, name))
    return node
