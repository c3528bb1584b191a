"""Users' own rows: from the files of `--operators`, and from the entry point group below."""

from __future__ import annotations

import functools
import os
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from acl_sim.errors import SimulatorError
from acl_sim.operators import OPERATORS
from acl_sim.operators.row import sim
from acl_sim.operators.row.binding import bound_names, undeclared_parameters
from acl_sim.operators.row.model import Function, Operator, Parameter

ENTRY_POINT_GROUP = "acl_sim.operators"
NAMESPACE = "aclsim_user"
# The statuses of native/bridge/python.cpp.
SUCCEEDED, FAILED, NOT_MODELLED = 0, -1, -2
SCHEMA_TYPES = {
    "TENSOR": "Tensor",
    "SCALAR": "Scalar",
    "SCALARS": "Scalar[]",
    "INTS": "int[]",
    "BOOLS": "bool[]",
    "REALS": "float[]",
    "INT": "int",
    "BOOL": "bool",
    "REAL": "float",
    "TEXT": "str",
    "DTYPE": "ScalarType",
}


def users_operators(files: str) -> dict[str, Operator]:
    """`files` is the setting: paths, with colons between them."""
    origins = {path: functools.partial(_run_file, path) for path in files.split(os.pathsep) if path}
    loaders: dict[str, Any] = {
        each.value: each.load for each in entry_points(group=ENTRY_POINT_GROUP)
    }
    operators: dict[str, Operator] = {}
    for origin, load in (loaders | origins).items():
        try:
            loaded = load()
            for operator in _flattened(getattr(loaded, "ROWS", loaded)):
                _validate(operator, operators)
                operators[operator.name] = replace(operator, is_users=True)
        except Exception as error:
            lines = [
                f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == origin
            ]
            place = f"{origin}, line {lines[-1]}" if lines else origin
            raise SimulatorError(f"{place}: {type(error).__name__}: {error}") from None
    return operators


def python_name(operator: Operator, function: Function) -> str:
    place = [operator.body, *operator.rules].index(function)
    return f"{NAMESPACE}::{operator.name}_{place}"


@functools.cache
def register() -> object:
    """The bridge calls this before it first needs a function. The cache keeps them registered."""
    import torch

    library = torch.library.Library(NAMESPACE, "FRAGMENT")
    for operator in users_operators(os.environ.get("ACL_SIM_OPERATORS", "")).values():
        parameters = ", ".join(f"{_schema_type(p)} a{n}" for n, p in enumerate(operator.parameters))
        for function in {operator.body, *operator.rules}:
            if not isinstance(function, str):
                name = python_name(operator, function).partition("::")[2]
                library.define(f"{name}({parameters}) -> (Tensor?[], int, str)")
                kernel = functools.partial(_call, operator, function)
                library.impl(name, kernel, "CompositeExplicitAutograd")
    return library


def _run_file(path: str) -> object:
    sys.path.insert(0, str(Path(path).parent))  # as for a script, so that it finds its neighbours
    try:
        names = runpy.run_path(path, run_name=Path(path).stem)
    finally:
        sys.path.remove(str(Path(path).parent))
    if "ROWS" not in names:
        raise ValueError("it must define ROWS, a list of op(...)")
    return names["ROWS"]


def _flattened(rows: object) -> Iterator[Operator]:
    if isinstance(rows, Operator):
        yield rows
    elif isinstance(rows, list | tuple):
        for row in rows:
            yield from _flattened(row)
    else:
        raise ValueError(f"ROWS must be a list of op(...), but holds {rows!r}")


def _validate(operator: Operator, earlier: dict[str, Operator]) -> None:
    if operator.name in earlier:
        raise ValueError(f"{operator.name} has two rows")
    if operator.name in OPERATORS and not operator.replaces:
        raise ValueError(f"{operator.name} is modelled already; pass replaces=True to replace it")
    if operator.is_compiled:
        raise ValueError(f"{operator.name}: only aclnn operators can be added")
    for rule in operator.rules:
        bound_names(operator, rule)
    if unused := [name for name in undeclared_parameters(operator) if not name.startswith("_")]:
        raise ValueError(
            f"{operator.name}: the body does not use {', '.join(unused)}; "
            "declare each in ignored= or in only="
        )


def _schema_type(parameter: Parameter) -> str:
    mark = "?" if parameter.type.optional else ""
    if parameter.type.kind == "TENSORS":
        return f"Tensor{mark}[]"
    return SCHEMA_TYPES[parameter.type.kind] + mark


def _call(operator: Operator, function: Function, *values: Any) -> tuple[list[Any], int, str]:
    arguments = dict(zip((each.name for each in operator.parameters), values, strict=True))
    try:
        returned = function(
            **{own: arguments[row] for own, row in bound_names(operator, function).items()}
        )
        if function is not operator.body:
            return [], SUCCEEDED, ""
        written = [arguments[each.name] for each in operator.parameters if each.type.written]
        return list(_results(returned, written)), SUCCEEDED, ""
    except sim.Refusal as refusal:
        return [], refusal.code, str(refusal)
    except sim.NotModelled as form:
        return [], NOT_MODELLED, str(form)
    except Exception as error:
        file = function.__code__.co_filename
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f"{file}, line {lines[-1]}" if lines else function.__name__
        return [], FAILED, f"{place}: {type(error).__name__}: {error}"


def _results(returned: Any, written: Sequence[Any]) -> Iterator[Any]:
    """One for each written tensor that is present. A body that wrote in place returns None."""
    if returned is None:
        returned = [None] * len(written)
    elif len(written) == 1:
        returned = [returned]
    if not isinstance(returned, list | tuple) or len(returned) != len(written):
        raise ValueError(f"the body must return {len(written)} values, one for each output")
    for result, room in zip(returned, written, strict=True):
        if isinstance(room, list):
            if result is not None and len(result) != len(room):
                raise ValueError(
                    f"the body returned {len(result)} tensors for a list of {len(room)}"
                )
            yield from result or [None] * len(room)
        elif room is not None:
            yield result
