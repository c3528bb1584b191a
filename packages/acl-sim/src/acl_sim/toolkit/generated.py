"""C source for the rows of the operator table, and for the calls that are not modelled."""

from __future__ import annotations

import json
from collections.abc import Iterable

from acl_sim.operators.outlines import PLACED, outline_of
from acl_sim.operators.row.binding import names_in_body
from acl_sim.operators.row.facts import DTYPES, FAMILIES, Facts, Limits, facts_of
from acl_sim.operators.row.model import Function, Operator
from acl_sim.operators.row.relations import RESULT_CASTS, RESULT_SHAPE
from acl_sim.operators.row.script import (
    body_script,
    declared_rule_scripts,
    function_script,
    relation_scripts,
)
from acl_sim.operators.row.sim import PARAMETER_INVALID, TILING_FAILED
from acl_sim.operators.row.updates import updated_parameters
from acl_sim.operators.row.user import python_name

ROW = """
static const aclsimParameter {name}_parameters[] = {{{descriptions}}};
static aclsimCode {name}_rules[] = {{{rules}{{0, 0, 0}}}};
static aclsimRow {name}_row = {{"{name}", {name}_parameters, {count}, {body}, {name}_rules,
    {rule_count}, {kernels}, {sets_shapes}, {in_float32}, {shape_error}, {refuses_empty},
    ACLSIM_{role}, {outline}, 0, 0}};
"""
COMPILED = """
__attribute__((constructor)) static void add_{name}(void) {{ aclsimAddCompiledRow(&{name}_row); }}
"""
ACLNN = """
ACLSIM_API int {name}GetWorkspaceSize({declarations}, uint64_t *workspace, void **executor) {{
    const aclsimValue values[] = {{{values}}};
    return aclsimPlan(&{name}_row, values, workspace, executor);
}}

ACLSIM_API __typeof__({name}GetWorkspaceSize) {name}GetMaxWorkspaceSize
    __attribute__((alias("{name}GetWorkspaceSize")));

ACLSIM_API int {name}(void *workspace, uint64_t size, void *executor, void *stream) {{
    return aclsimExecute(workspace, size, executor, stream);
}}
"""
WITHOUT_ROW = """
ACLSIM_API int {name}GetWorkspaceSize(void) {{ return aclsimPlanWithoutRow("{name}"); }}

ACLSIM_API int {name}(void *workspace, uint64_t size, void *executor, void *stream) {{
    (void)workspace, (void)size, (void)executor;
    return aclsimExecuteWithoutRow("{name}", stream);
}}
"""
FAILING = 'ACLSIM_API int {name}(void) {{ return aclsimNotModelled("{name}"); }}\n'


def operator_functions(operators: Iterable[Operator]) -> str:
    return "".join(map(_operator, operators))


def operators_without_rows(names: Iterable[str]) -> str:
    return "".join(WITHOUT_ROW.format(name=name) for name in sorted(names))


def failing_functions(names: Iterable[str]) -> str:
    return "".join(FAILING.format(name=name) for name in sorted(names))


def _operator(operator: Operator) -> str:
    facts = facts_of(operator)
    in_body = names_in_body(operator)
    updated = updated_parameters(operator)
    role, outline = outline_of(operator)
    descriptions, declarations, values = [], [], []
    for place, (name, parameter) in enumerate(
        zip(facts.parameters, operator.parameters, strict=True)
    ):
        type_ = parameter.type
        limits = _braces(_limits(facts, name, family) for family in FAMILIES)
        kind = f"ACLSIM_{type_.kind}"
        places = _script_address(operator, operator.indexed.get(parameter.name))
        uses = [parameter.name in names for names in (in_body, updated, PLACED)]
        flags = map(int, [type_.optional, type_.written, *uses])
        descriptions.append(_braces([f'"{name}"', kind, *flags, limits, places]))
        declarations.append(f"{type_.in_c} argument{place}")
        values.append(f"{{.{type_.member} = argument{place}}}")
    rules = [_script(script) for script in declared_rule_scripts(operator)]
    rules += [_function(operator, rule) for rule in operator.rules]
    rules += map(_script, relation_scripts(operator))
    body = operator.body
    return (ROW + (COMPILED if operator.is_compiled else ACLNN)).format(
        name=operator.name,
        count=len(operator.parameters),
        body=_script(body_script(operator)) if isinstance(body, str) else _function(operator, body),
        rules="".join(f"{rule}, " for rule in rules),
        rule_count=len(rules),
        kernels=0 if operator.is_compiled else _kernels(operator),
        sets_shapes=int(operator.sets_shapes),
        in_float32=int(operator.in_float32),
        shape_error=_shape_error(operator, facts),
        refuses_empty=int(facts.refuses_empty_axes),
        role=role.name,
        outline=_script_address(operator, outline),
        descriptions=", ".join(descriptions),
        declarations=", ".join(declarations),
        values=", ".join(values),
    )


def _script(script: str) -> str:
    return _braces([json.dumps(script, ensure_ascii=False), 0, 0])


def _function(operator: Operator, function: Function) -> str:
    if operator.is_users:
        return _braces([0, f'"{python_name(operator, function)}"', 0])
    return _script(function_script(operator, function))


def _script_address(operator: Operator, function: Function | None) -> str:
    return f"&(aclsimCode){_script(function_script(operator, function))}" if function else "0"


def _shape_error(operator: Operator, facts: Facts) -> int:
    if operator.is_users or operator.is_compiled or operator.is_atb:
        return 0
    return TILING_FAILED if facts.is_checked_in_tiling else PARAMETER_INVALID


def _limits(facts: Facts, parameter: str, family: str) -> str:
    limits = facts.limits.get((parameter, family), Limits())
    demands = {
        relation.name
        for relation, families in facts.relations.items()
        if relation.arguments == (parameter,) and family in families
    }
    flags = [limits.refuses_private_formats, RESULT_CASTS in demands, RESULT_SHAPE in demands]
    ranks = [limits.max_rank, limits.max_strided_rank]
    return _braces([_dtype_bits(limits.dtypes), *ranks, *map(int, flags)])


def _kernels(operator: Operator) -> str:
    kernels = operator.kernels
    names = [each.name for each in operator.parameters]
    fields = [
        kernels.count,
        kernels.workspace,
        int(kernels.promotes),
        _braces(int(family in kernels.takes_views) for family in FAMILIES),
        names.index("alpha") if kernels.axpy else -1,
        _braces(_dtype_bits((kernels.axpy or {}).get(family, ())) for family in FAMILIES),
    ]
    return f"&(const aclsimKernels){_braces(fields)}"


def _dtype_bits(dtypes: Iterable[str]) -> int:
    return sum(1 << DTYPES[name] for name in dtypes)


def _braces(fields: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, fields)) + "}"
