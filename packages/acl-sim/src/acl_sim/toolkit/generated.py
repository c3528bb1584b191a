"""C source for the rows of the operator table, and for the calls that are not modelled."""

from __future__ import annotations

import json
from collections.abc import Iterable

from acl_sim.operators.signature import Operator

ROW = """
static const aclsimParameter {name}_parameters[] = {{{descriptions}}};
static aclsimRow {name}_row = {{"{name}", {name}_parameters, {count}, {script}, {sets_shapes}, 0}};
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
    (void)workspace, (void)size;
    return aclsimExecute(executor, stream);
}}
"""
FAILING = 'ACLSIM_API int {symbol}(void) {{ return aclsimNotModelled("{name}"); }}\n'


def operator_functions(operators: Iterable[Operator]) -> str:
    return "".join(map(_operator, operators))


def failing_functions(names: Iterable[str], *suffixes: str) -> str:
    return "".join(
        FAILING.format(symbol=name + suffix, name=name)
        for name in sorted(names)
        for suffix in ("", *suffixes)
    )


def _operator(operator: Operator) -> str:
    descriptions, declarations, values = [], [], []
    for place, parameter in enumerate(operator.parameters):
        type_ = parameter.type
        descriptions.append(
            f'{{"{parameter.name}", ACLSIM_{type_.kind}, {type_.optional:d}, {type_.written:d}}}'
        )
        declarations.append(f"{type_.in_c} argument{place}")
        values.append(f"{{.{type_.member} = argument{place}}}")
    return (ROW + (COMPILED if operator.is_compiled else ACLNN)).format(
        name=operator.name,
        count=len(operator.parameters),
        script=json.dumps(operator.script),
        sets_shapes=int(operator.sets_shapes),
        descriptions=", ".join(descriptions),
        declarations=", ".join(declarations),
        values=", ".join(values),
    )
