"""What the vendor's operators take, by chip family. tools/derive_facts.py writes facts.txt."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

from acl_sim.operators.row.model import Operator

FACTS = Path(__file__).with_name("facts.txt")
FAMILIES = ("910B", "910_93", "950", "310P", "910A")
UNLESS_EMPTY = "unless-empty"
# With each one's aclDataType.
DTYPES = {
    "float32": 0,
    "float16": 1,
    "bfloat16": 27,
    "float64": 11,
    "int8": 2,
    "int16": 6,
    "int32": 3,
    "int64": 9,
    "uint8": 4,
    "uint16": 7,
    "uint32": 8,
    "uint64": 10,
    "bool": 12,
    "complex32": 33,
    "complex64": 16,
    "complex128": 17,
    "int4": 29,
    "uint1": 30,
    "hifloat8": 34,
    "float8_e5m2": 35,
    "float8_e4m3fn": 36,
    "float8_e8m0": 37,
    "float4_e2m1": 40,
    "float4_e1m2": 41,
}


@dataclass(frozen=True)
class Limits:
    """What a card takes as one tensor. Empty or zero stands for no limit."""

    dtypes: tuple[str, ...] = ()
    max_rank: int = 0
    max_strided_rank: int = 0
    refuses_private_formats: bool = False


@dataclass(frozen=True)
class Relation:
    """One of those that relations.py names."""

    name: str
    arguments: tuple[str, ...]
    values: tuple[str, ...] = ()
    unless_empty: bool = False
    """A call with an empty argument may succeed before it is checked."""

    def __str__(self) -> str:
        flags = [UNLESS_EMPTY] if self.unless_empty else []
        return " ".join([self.name, ",".join(self.arguments), *self.values, *flags])


@dataclass
class Facts:
    parameters: list[str] = field(default_factory=list)
    limits: dict[tuple[str, str], Limits] = field(default_factory=dict)
    """By parameter and family."""
    relations: dict[Relation, tuple[str, ...]] = field(default_factory=dict)
    """With the families in which each holds."""
    is_checked_in_tiling: bool = False
    """The vendor generates its function, which leaves the shapes to the kernel's tiling."""
    refuses_empty_axes: bool = False
    """Otherwise a card returns at once from most calls with an empty tensor."""
    torch_npu_names: list[str] = field(default_factory=list)
    """The functions whose code calls the operator."""
    has_fallback: bool = False
    """torch_npu takes another way if the operator's symbol is missing."""


@functools.cache
def all_facts() -> dict[str, Facts]:
    table: dict[str, Facts] = {}
    facts = Facts()
    for line in FACTS.read_text().splitlines():
        match line.split():
            case ["operator", name, *parameters]:
                facts = table[name] = Facts(parameters)
            case ["called-by", *names]:
                facts.torch_npu_names = names
            case ["has-fallback"]:
                facts.has_fallback = True
            case ["refuses-empty-axes"]:
                facts.refuses_empty_axes = True
            case ["checked-in-tiling"]:
                facts.is_checked_in_tiling = True
            case ["relation", families, name, arguments, *words]:
                values = tuple(word for word in words if word != UNLESS_EMPTY)
                relation = Relation(
                    name, tuple(arguments.split(",")), values, UNLESS_EMPTY in words
                )
                facts.relations[relation] = _families(families)
            case ["tensor", parameters, families, *words]:
                limits = _limits(words)
                for parameter in parameters.split(","):
                    for family in _families(families):
                        facts.limits[parameter, family] = limits
    return table


def facts_of(operator: Operator) -> Facts:
    """Its `parameters` stand in the row's order, whatever the row calls them."""
    facts = all_facts().get(operator.name, Facts())
    if operator.is_users or len(facts.parameters) != len(operator.parameters):
        return Facts([each.name for each in operator.parameters])
    # An optional output that the caller does not want may be a placeholder of any type.
    pairs = zip(facts.parameters, operator.parameters, strict=True)
    unchecked = {name for name, each in pairs if each.type.written and each.type.optional}
    limits = {key: each for key, each in facts.limits.items() if key[0] not in unchecked}
    if _gives_only_floats(operator.name.replace("Inplace", "")) and "Inplace" in operator.name:
        for family in FAMILIES:
            if own := limits.get((facts.parameters[0], family)):
                floats = tuple(filter(_is_floating, own.dtypes))
                limits[facts.parameters[0], family] = replace(own, dtypes=floats)
    return replace(facts, limits=limits)


def _is_floating(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def _gives_only_floats(name: str) -> bool:
    """An in-place form passes its first tensor as this operator's output."""
    facts = all_facts().get(name, Facts())
    dtypes = facts.limits.get(("out", FAMILIES[0]), Limits()).dtypes
    return bool(dtypes) and all(map(_is_floating, dtypes))


def _families(text: str) -> tuple[str, ...]:
    return FAMILIES if text == "all" else tuple(text.split(","))


def _limits(words: list[str]) -> Limits:
    bounds = dict(word.split("<=") for word in words if "<=" in word)
    return Limits(
        tuple(word for word in words if word in DTYPES),
        int(bounds.get("rank", 0)),
        int(bounds.get("strided-rank", 0)),
        "no-private-format" in words,
    )
