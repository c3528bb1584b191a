"""The vendor's conditions, in a few plain words, and the named relations that they state.

`$2` is the operator's third argument, and `rank$2`, `shape$2` or `type$2` is that property of it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from cpp_syntax import split_outside_brackets, without_brackets
from vendor_pages import SPELLINGS

from acl_sim.operators.row.facts import Relation

# A term holds, or does not. A clause needs one of its terms, and a condition all its clauses.
Term = tuple[str, bool]
Clause = list[Term]

MOST_CLAUSES = 64
# Applied in turn, until nothing changes.
RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\b(?:static|const)_cast<[^<>]*>\s*|\((?:u?int\d*(?:_t)?|size_t)\)", ""),
        (r"\b(?:op|ge|gert|std|Ops|NN|Math|AclnnUtil|DataType|Format)::", ""),
        (r"(?<![\w>\]])\(\s*([\w$]+)\s*\)", r"\1"),
        (r"\b(\d+)[uUlL]+\b", r"\1"),
        (r"(?<![\w$])(\$\d+)->GetDataType\(\)", r"type\1"),
        (r"(?<![\w$])(\$\d+)->GetViewShape\(\)", r"shape\1"),
        (r"(?<![\w$])(\$\d+)->Get(?:Storage|View)Format\(\)", r"format\1"),
        (r"(?<![\w$])(\$\d+)->IsEmpty\(\)", r"empty\1"),
        (r"(?<![\w$])(\$\d+)->Size\(\)", r"length\1"),
        (r"(?<![\w$])(\$\d+)->To(?:Float|Double|Int64|Int32)\(\)", r"\1"),
        (r"\(\*(\$\d+)\)\[0\]->GetDataType\(\)", r"type\1"),
        (r"\(\*(\$\d+)\)\[EACH\]", r"\1"),
        (r"shape(\$\d+)\.GetDimNum\(\)", r"rank\1"),
        (r"shape(\$\d+)(?:\.GetDim\((\d)\)|\[(\d)\])", r"size\2\3\1"),
    ]
]
CHIPS = {
    "910B": {"DAV_2201", "ASCEND910B"},
    "910_93": {"DAV_2201", "ASCEND910_93"},
    "950": {"DAV_3510", "ASCEND950", "ASCEND910_95"},
    "310P": {"DAV_2002", "ASCEND310P"},
    "910A": {"DAV_1001", "ASCEND910"},
}
COMPARISON = re.compile(r"(.+?)\s*(==|!=|<=|>=|<|(?<!-)>)\s*(.+)")
OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
PROPERTY = re.compile(r"(|type|shape|format|rank|length|size\d)(\$\d+)")
NUMBER = re.compile(r"(-?\d+)(?:\.0*f?)?")


@functools.cache
def respelled(text: str) -> str:
    before = None
    while text != before:
        before = text
        for pattern, replacement in RESPELLINGS:
            text = pattern.sub(replacement, text)
    return text


@functools.cache
def clauses_of(text: str, holds: bool, family: str) -> list[Clause]:
    """No clause if the condition is met on this chip, and an empty one if it cannot be."""
    text = without_brackets(text)
    if "?" in text:
        return [[(text, holds)]]
    for operator in ("||", "&&"):
        if len(parts := split_outside_brackets(text, operator)) > 1:
            conditions = [clauses_of(part, holds, family) for part in parts]
            if (operator == "&&") == holds:
                return [clause for condition in conditions for clause in condition]
            return functools.reduce(_either, conditions)
    if text.startswith("!"):
        return clauses_of(text[1:], not holds, family)
    truth = _truth_on_chip(text, family)
    if truth is None:
        return [[(text, holds)]]
    return [] if truth == holds else [[]]


def _either(one: list[Clause], other: list[Clause]) -> list[Clause]:
    clauses = [[*left, *right] for left in one for right in other]
    return clauses if len(clauses) <= MOST_CLAUSES else [[("too long", True)]]


def _truth_on_chip(text: str, family: str) -> bool | None:
    if re.fullmatch(r"IsReg[Bb]ase\(.*\)", text):
        return family == "950"
    if match := re.fullmatch(r".*(==|!=)\s*(?:NpuArch|SocVersion)::(\w+)", text):
        return (match[2] in CHIPS[family]) == (match[1] == "==")
    return {"true": True, "false": False}.get(text)


def comparison_in(term: Term) -> tuple[str, str, str] | None:
    """What must hold, with an argument's property on the left."""
    text, holds = term
    match = COMPARISON.fullmatch(text)
    if not match:
        return None
    left, sign, right = without_brackets(match[1]), match[2], without_brackets(match[3])
    sign = sign if holds else OPPOSITE[sign]
    return (left, sign, right) if PROPERTY.fullmatch(left) else (right, MIRRORED[sign], left)


def absent_argument(term: Term) -> str | None:
    """The argument that the term says is null."""
    if re.fullmatch(r"\$\d+", term[0]):
        return None if term[1] else term[0]
    match comparison_in(term):
        case (argument, "==", "nullptr") if argument.startswith("$"):
            return argument
    return None


def says_empty(term: Term) -> bool:
    """The term says that a tensor or a list holds nothing."""
    if re.fullmatch(r"empty\$\d+", term[0]):
        return term[1]
    match comparison_in(term):
        case (subject, "==", "0"):
            return subject.startswith("length$")
    return False


def relation_in(clause: Sequence[Term]) -> Relation | None:
    """Several terms state one only if they list the values that a property may have."""
    if len(clause) == 1 and re.fullmatch(r"empty\$\d+", clause[0][0]) and not clause[0][1]:
        return Relation("not-empty", (clause[0][0].removeprefix("empty"),))
    comparisons = [each for each in map(comparison_in, clause) if each]
    if len(comparisons) != len(clause) or len({each[0] for each in comparisons}) != 1:
        return None
    subject = PROPERTY.fullmatch(comparisons[0][0])
    if not subject:
        return None
    name, argument = subject[1] or "value", subject[2]
    constants = [_constant(right) for _, _, right in comparisons]
    if all(constants) and all(sign == "==" for _, sign, _ in comparisons):
        return _about_one(name, "in", argument, constants)
    if len(comparisons) > 1:
        return None
    _, sign, right = comparisons[0]
    if number := NUMBER.fullmatch(right):
        return _bound(name, argument, sign, int(number[1]))
    if (name, sign, right) == ("value", "!=", "nullptr"):
        return Relation("present", (argument,))
    return _equality(name, argument, right) if sign == "==" else None


def _constant(text: str) -> str:
    if number := NUMBER.fullmatch(text):
        return number[1]
    if text.startswith("FORMAT_"):
        return text.removeprefix("FORMAT_")
    return SPELLINGS.get(text.removeprefix("DT_"), "") if text.startswith("DT_") else ""


def _about_one(name: str, verb: str, argument: str, values: Sequence[object]) -> Relation:
    if name.startswith("size"):
        name, values = "size", [name.removeprefix("size"), *values]
    return Relation(f"{name}-{verb}", (argument,), tuple(map(str, values)))


def _bound(name: str, argument: str, sign: str, number: int) -> Relation | None:
    if name != "value" and (sign, number) == ("!=", 0):
        sign = ">"
    verb = {">": "above", ">=": "at-least", "<": "below", "<=": "at-most", "!=": "not"}[sign]
    return _about_one(name, verb, argument, [number])


def _equality(name: str, argument: str, other_text: str) -> Relation | None:
    other = PROPERTY.fullmatch(other_text)
    if other and other[1][:4] == name[:4] and name != "value":
        if name.startswith("size"):
            return Relation("same-size", (argument, other[2]), (name[4:], other[1][4:]))
        return Relation(f"same-{name}", tuple(sorted([argument, other[2]])))
    return Relation("result-shape", (argument,)) if name == "shape" else None
