"""The named relations between arguments, which facts.txt lists for each operator.

Each is a row: when it is broken, and what the card then says. `{0}` and `{1}` are the arguments,
`{n0}` and `{n1}` their names, and `{v0}`, `{v1}` and `{all}` the relation's numbers or names.
A relation holds for an absent argument, and for a list if it does for each element.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from acl_sim.operators.row.facts import Relation
from acl_sim.operators.row.language import Tensor
from acl_sim.operators.row.model import Parameter

TENSORS = ("TENSOR", "TENSORS")
LISTS = ("TENSORS", "INTS", "BOOLS", "REALS", "SCALARS")
NUMBERS = ("INT", "REAL", "SCALAR", "INTS")
# The bridge holds these two against the result that it infers from the body.
RESULT_CASTS, RESULT_SHAPE = "result-casts", "result-shape"


@dataclass(frozen=True)
class Form:
    kinds: Sequence[str]
    """Those of the parameters that it is about."""
    is_broken: str
    shown: str
    """What a refusal shows of each argument."""
    demand: str
    is_for_each: bool = True


def can_broadcast(one: Tensor, other: Tensor) -> bool:
    sizes = [[one.size(-n), other.size(-n)] for n in range(1, min(one.dim(), other.dim()) + 1)]
    clashes = [pair[0] != pair[1] and 1 not in pair for pair in sizes]
    return not any(clashes)


SHAPE, TYPE, FORMAT = "list({}.size())", "sim.dtype({})", "sim.format({})"
# What can be measured of one argument: of which kinds, how, what is shown, and what it is called.
MEASURES = {
    "rank": (TENSORS, "{0}.dim()", SHAPE, "the rank of {n0}"),
    "type": (TENSORS, "sim.dtype({0})", TYPE, "the type of {n0}"),
    "format": (TENSORS, "sim.format({0})", FORMAT, "the format of {n0}"),
    "length": (LISTS, "len({0})", "len({})", "the length of {n0}"),
    "value": (NUMBERS, "float({0})", "{}", "{n0}"),
}
# The sign that breaks each bound.
BOUNDS = {"above": "<=", "at-least": "<", "below": ">=", "at-most": ">", "not": "=="}
FORMS = {
    "same-type": Form(TENSORS, "sim.dtype({0}) != sim.dtype({1})", TYPE, "{both} have one type"),
    "same-shape": Form(TENSORS, "{0}.size() != {1}.size()", SHAPE, "{both} have one shape"),
    "same-rank": Form(TENSORS, "{0}.dim() != {1}.dim()", SHAPE, "{both} have one rank"),
    "same-format": Form(
        TENSORS, "sim.format({0}) != sim.format({1})", FORMAT, "{both} have one format"
    ),
    "same-length": Form(LISTS, "len({0}) != len({1})", "len({})", "{both} have one length", False),
    "same-size": Form(
        TENSORS,
        "{0}.dim() > {v0} and {1}.dim() > {v1} and {0}.size({v0}) != {1}.size({v1})",
        SHAPE,
        "axis {v0} of {n0} must equal axis {v1} of {n1}",
    ),
    "size-above": Form(
        TENSORS,
        "{0}.dim() > {v0} and {0}.size({v0}) <= {v1}",
        SHAPE,
        "axis {v0} of {n0} must be above {v1}",
    ),
    "broadcast": Form(TENSORS, "not can_broadcast({0}, {1})", SHAPE, "{both} broadcast"),
    "casts": Form(
        TENSORS, "not torch.can_cast({0}.dtype, {1}.dtype)", TYPE, "{n0} must cast to {n1}'s type"
    ),
    "not-empty": Form(TENSORS, "{0}.numel() == 0", SHAPE, "{n0} must not be empty"),
    "present": Form(("TENSOR", "SCALAR", "INTS", "BOOLS"), "", "", "{n0} must not be null"),
    **{
        f"{name}-in": Form(
            kinds, f"{measure} not in {{all}}", shown, f"{noun} must be {{any}}", name != "length"
        )
        for name, (kinds, measure, shown, noun) in MEASURES.items()
    },
    **{
        f"{name}-{verb}": Form(
            kinds,
            f"{measure} {sign} {{v0}}",
            shown,
            f"{noun} must be {verb.replace('-', ' ').replace('not', 'other than')} {{v0}}",
            name != "length",
        )
        for name, (kinds, measure, shown, noun) in MEASURES.items()
        for verb, sign in BOUNDS.items()
        if name in ("rank", "length", "value")
    },
}


def applies(relation: Relation, parameters: Sequence[Parameter]) -> bool:
    """The source's patterns do not know a tensor from a scalar, or a list from an element."""
    types = [each.type for each in parameters]
    if relation.name in (RESULT_CASTS, RESULT_SHAPE):
        return types[0].written
    form = FORMS.get(relation.name)
    if not form or any(each.kind not in form.kinds for each in types):
        return False
    return relation.name != "present" or types[0].optional


def filled(template: str, relation: Relation, expressions: Sequence[str] = ()) -> str:
    is_text = relation.name.startswith(("type", "format"))
    number = float if relation.name.startswith("value") else int
    return template.format(
        *expressions,
        **{f"n{place}": name for place, name in enumerate(relation.arguments)},
        **{f"v{place}": value for place, value in enumerate(relation.values)},
        both=" and ".join(relation.arguments) + " must",
        any=" or ".join(relation.values),
        all=list(relation.values) if is_text else [number(each) for each in relation.values],
    )


def in_words(relation: Relation) -> str:
    if relation.name == RESULT_CASTS:
        return f"the result must cast to {relation.arguments[0]}'s type"
    if relation.name == RESULT_SHAPE:
        return f"{relation.arguments[0]} must have the result's shape"
    return filled(FORMS[relation.name].demand, relation)
