"""Which of a row's parameters its body and its rules take."""

from __future__ import annotations

import inspect
import re

from acl_sim.operators.row.model import Function, Operator, name_key


def bound_names(operator: Operator, function: Function) -> dict[str, str]:
    """The row's name for each of the function's parameters, but those left at their default."""
    by_key = {name_key(each.name): each.name for each in operator.parameters}
    bound = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name_key(name) in by_key:
            bound[name] = by_key[name_key(name)]
        elif parameter.default is parameter.empty:
            raise ValueError(
                f"{operator.name}: {function.__name__} takes {name}, which is not in the signature"
            )
    return bound


def names_in_body(operator: Operator) -> set[str]:
    if isinstance(operator.body, str):
        return set(re.findall(r"(?<![.\w])\w+\b(?!=[^=])", operator.body))
    return set(bound_names(operator, operator.body).values())


def undeclared_parameters(operator: Operator) -> list[str]:
    """Those that the call would ignore without having said so."""
    used = names_in_body(operator) | operator.ignored.keys() | operator.only.keys()
    return [
        each.name for each in operator.parameters if not each.type.written and each.name not in used
    ]
