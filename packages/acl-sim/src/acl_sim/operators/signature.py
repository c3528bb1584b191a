"""The notation of the operator table. docs/acl-sim-operators.md has an example of a whole row.

    op("Flip", "self, dims: int[], out", "torch.flip")

**Signature.** The parameters of `aclnnFlipGetWorkspaceSize`, under the vendor's names, without the
last two. One with no type is a tensor that is read, except `out`. TYPES has the other types.

**Body.** It gives one value for each written parameter, or None to leave one alone. It is one of:

- a bare `torch.name`, which is called with the parameters that are read and not declared unused;
- an expression, in which `out=out` saves a copy, and which may call the functions of `uses`;
- a function, written with the names of `row/language.py`. It takes the parameters that it names,
  where `atten_mask` stands for `attenMaskOptional`. One that the row lacks needs a default.

The table's bodies run as TorchScript, so they keep to its part of Python. Users' functions do not.

**Rules** are checked when the call is planned. Types, ranks and relations come from
`row/facts.txt`, the body is run on meta tensors for its shapes, and `Options` adds the rest. A
parameter that the body does not use stands in `ignored` or `only`.

    aclop("ReduceSum", "x, axes, keep_dims: bool, out", "x.sum(ints(axes), keep_dims)")

This is a row for `aclopCompileAndExecute`. Its tensors take the call's inputs and outputs in turn,
and a list takes all the inputs. Any other parameter is the attribute of that name, and is zero if
that is absent. A call with an attribute that the row does not name is not modelled.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypedDict

from acl_sim.operators.row.facts import DTYPES
from acl_sim.operators.row.language import Tensor
from acl_sim.operators.row.model import TYPES, Function, Kernels, Operator, Parameter, Type

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "ABSENT",
    "TYPES",
    "Kernels",
    "Operator",
    "Parameter",
    "Type",
    "aclop",
    "atb",
    "ints",
    "op",
]

# In `only`: an optional parameter that must be null or empty.
ABSENT = (None,)


class Options(TypedDict, total=False):
    rules: Sequence[Function]
    """Functions that take parameters as a body does, but see no values in the tensors. Each may
    call `sim.refuse` or `sim.not_modelled`. Keep the two apart: --lenient ends one at a refusal."""
    dtypes: Mapping[str, Collection[str]]
    ranks: Mapping[str, Collection[int]]
    formats: Mapping[str, Collection[str]]
    allowed: Mapping[str, Collection[object]]
    """These four say, by parameter, what a card takes."""
    only: Mapping[str, Collection[object]]
    """The values that are modelled."""
    ignored: Mapping[str, str]
    """Why the parameter changes no result. A name that starts with an underscore is ignored too."""
    indexed: Mapping[str, Function]
    """For a tensor of which the call touches only some parts, a function that gives those with
    `row/places.py`. It always runs as TorchScript, and only under --check."""
    in_float32: bool
    """The body gets half-precision tensors as float32, and its results are rounded once."""
    kernels: Kernels
    sets_shapes: bool
    """The shapes of its results depend on the data, so the call waits for them."""
    uses: Sequence[Function]
    replaces: bool
    """A user's row takes the place of the table's."""


def op(
    name: str,
    signature: str,
    body: str | Function,
    *,
    in_place: bool = False,
    **options: Unpack[Options],
) -> list[Operator]:
    """`in_place` adds `aclnnInplace<name>`, which writes its first parameter."""
    parameters = tuple(_parameter(name, each) for each in signature.split(","))
    operator = Operator(f"aclnn{name.removeprefix('aclnn')}", parameters, body, **options)
    _validate(operator)
    if isinstance(body, str) and re.fullmatch(r"(torch|aten)\.\w+", body):
        unused = {*operator.ignored, *operator.only}
        read = [each.name for each in parameters if not each.type.written]
        passed = [each for each in read if each not in unused and not each.startswith("_")]
        operator = replace(operator, body=f"{body}({', '.join(passed)})")
    return [operator, _in_place_form(operator)] if in_place else [operator]


def aclop(
    name: str, signature: str, body: str | Function, **options: Unpack[Options]
) -> list[Operator]:
    (operator,) = op(name, signature, body, **options)
    return [replace(operator, name=f"aclop{name}", uses=[ints, *operator.uses])]


def atb(name: str, signature: str, body: Function, **options: Unpack[Options]) -> list[Operator]:
    """A row for native/atb, which passes the parameters in this order."""
    (operator,) = op(name, signature, body, **options)
    return [replace(operator, name=f"atb{name}")]


def ints(x: Tensor) -> list[int]:
    """An aclop call passes sizes and axes as tensors."""
    values: list[int] = x.long().reshape([-1]).tolist()
    return values


def _in_place_form(operator: Operator) -> Operator:
    """It lacks the last parameter that is written."""
    out = [each for each in operator.parameters if each.type.written][-1]
    first, *others = (each for each in operator.parameters if each is not out)
    body = operator.body
    return replace(
        operator,
        name=f"aclnnInplace{operator.name.removeprefix('aclnn')}",
        indexed={name: each for name, each in operator.indexed.items() if name != out.name},
        parameters=(replace(first, type=replace(first.type, written=True)), *others),
        body=body.replace(f"out={out.name}", f"out={first.name}")
        if isinstance(body, str)
        else body,
    )


def _parameter(operator: str, declaration: str) -> Parameter:
    name, _, type_name = (part.strip() for part in declaration.partition(":"))
    type_name = type_name or ("Out" if name == "out" else "Tensor")
    if not name.isidentifier() or type_name not in TYPES:
        raise ValueError(
            f"{operator}: {declaration.strip()!r} is not a name with one of the types "
            + ", ".join(TYPES)
        )
    return Parameter(name, TYPES[type_name])


def _validate(operator: Operator) -> None:
    if not re.fullmatch(r"\w+", operator.name, re.ASCII):
        raise ValueError(f"{operator.name!r} cannot be the name of a C function")
    names = [each.name for each in operator.parameters]
    if len(set(names)) < len(names):
        raise ValueError(f"{operator.name}: two parameters have the same name")
    of_tensors = {*operator.dtypes, *operator.ranks, *operator.formats, *operator.indexed}
    if unknown := {*of_tensors, *operator.allowed, *operator.only, *operator.ignored} - set(names):
        raise ValueError(f"{operator.name}: the signature has no {', '.join(sorted(unknown))}")
    if others := of_tensors - {p.name for p in operator.parameters if p.type.holds_tensors}:
        raise ValueError(f"{operator.name}: {', '.join(sorted(others))} is not a tensor")
    if unknown := {each for listed in operator.dtypes.values() for each in listed} - DTYPES.keys():
        raise ValueError(
            f"{operator.name}: {', '.join(sorted(map(str, unknown)))} is not one of the types "
            + ", ".join(DTYPES)
        )
