"""Finds the relations that an `aclnn...GetWorkspaceSize` function demands of every call on a chip.

A check that stands under a condition, or after a return that succeeds, is left out. The exceptions
are conditions about the chip, an absent argument or an empty one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cpp_syntax import Statement, as_call, split_outside_brackets, statements_of, without_brackets
from vendor_conditions import (
    Clause,
    Term,
    absent_argument,
    clauses_of,
    relation_in,
    respelled,
    says_empty,
)
from vendor_source import Source

from acl_sim.operators.row.facts import Relation

# What each of the vendor's macros demands of its arguments.
MACROS = {
    "CHECK_COND": "{0}",
    "CHECK_RET": "{0}",
    "OP_CHECK": "{0}",
    "OP_CHECK_BROADCAST": "Broadcast({0}, {1})",
    "OP_CHECK_BROADCAST_AND_INFER_SHAPE": "Broadcast({0}, {1})",
    "OP_CHECK_DTYPE_NOT_MATCH": "{0}->GetDataType() == {1}",
    "OP_CHECK_DTYPE_NOT_SAME": "{0}->GetDataType() == {1}->GetDataType()",
    "OP_CHECK_MIN_DIM": "{0}->GetViewShape().GetDimNum() >= {1}",
    "OP_CHECK_NULL": "{0} != nullptr",
    "OP_CHECK_RESULT_DTYPE_CAST_FAILED": "CanCast({0}, {1})",
    "OP_CHECK_SHAPE_NOT_EQUAL": "{0}->GetViewShape() == {1}->GetViewShape()",
    "OP_CHECK_SHAPE_NOT_EQUAL_WITH_EXPECTED_SIZE": "{0}->GetViewShape() == {1}",
    "OP_CHECK_TENSORLIST_SIZE_EQUAL": "{0}->Size() == {1}->Size()",
    "OP_CHECK_WRONG_DIMENSION": "{0}->GetViewShape().GetDimNum() == {1}",
}
REFUSAL = re.compile(r"return \(?(false|nullptr|ACLNN_ERR\w+)\)?")
ASSIGNMENT = re.compile(r"(?:[\w:<>,]+[\s*&]+)*(\w+)\s*=(?!=)(.*)")
CHANGE = re.compile(r"\b(\w+)(?:\[[^\]]*\])?\s*(?:[-+*/|&]?=(?!=)|\+\+|--|\.Set|\.Append)")
WHOLE_LIST = re.compile(r"(?:\w+ )?(\w+) = 0; ?\w+ < length\$\d+;.*")
NAME = re.compile(r"(?<![\w$.])(?<!->)(?<!::)[A-Za-z_]\w*")
LONGEST_VALUE = 300
DEEPEST_CALL = 6


@dataclass
class Scope:
    values: dict[str, str]
    """By variable, in the words of vendor_conditions.py."""
    present: frozenset[str] = frozenset()
    """The code runs only if these arguments are given."""
    unless_empty: bool = False
    depth: int = 0


@dataclass
class Walk:
    source: Source
    family: str
    found: list[Relation] = field(default_factory=list)

    def function(self, name: str, arguments: Sequence[str], caller: Scope) -> None:
        forms = [f for f in self.source.functions.get(name, []) if len(f[0]) == len(arguments)]
        if len(forms) == 1 and caller.depth < DEEPEST_CALL:
            parameters, body = forms[0]
            values = dict(zip(parameters, arguments, strict=True))
            self.block(statements_of(body), replace(caller, values=values, depth=caller.depth + 1))

    def block(self, statements: Sequence[Statement], scope: Scope) -> bool:
        """Returns False if a legal call may not reach what follows."""
        return all(self.statement(each, scope) for each in statements)

    def statement(self, statement: Statement, scope: Scope) -> bool:
        if not statement.keyword:
            return self.simple(statement.head, scope)
        if statement.keyword == "{":
            return self.block(statement.body, scope)
        if statement.keyword == "if":
            return self.branch(statement, scope)
        _forget_changes(statement, scope)
        if loop := WHOLE_LIST.fullmatch(self.value(statement.head, scope)):
            self.block(statement.body, replace(scope, values={**scope.values, loop[1]: "EACH"}))
        return not _may_succeed(statement, "return")

    def simple(self, text: str, scope: Scope) -> bool:
        if text.startswith("return"):
            self.require(self.value(text.removeprefix("return"), scope), True, scope)
            return False
        call = as_call(text)
        if call and call[0] in MACROS:
            name, arguments = call
            if re.search(r"return (true|ACLNN_SUCCESS)", arguments[-1]):
                return False
            self.require(self.value(MACROS[name].format(*arguments), scope), True, scope)
        elif assignment := ASSIGNMENT.fullmatch(text):
            value = self.value(assignment[2], scope)
            # A plain number is usually a first value, which a function then changes by reference.
            is_known = len(value) < LONGEST_VALUE and ("const" in text or not value.isdigit())
            scope.values[assignment[1]] = f"({value})" if is_known else "unknown"
        elif not text.startswith("OP_LOG"):
            _forget_changes(Statement("", text), scope)
        return text not in ("continue", "break")

    def branch(self, statement: Statement, scope: Scope) -> bool:
        condition = self.value(statement.head, scope)
        taken, skipped = (clauses_of(condition, each, self.family) for each in (True, False))
        if not taken or [] in skipped:
            return self.block(statement.body, scope)
        if not skipped or [] in taken:
            return self.block(statement.otherwise, scope)
        if statement.body and _refuses(statement.body[-1], statement.head):
            if _may_succeed(statement, "return|continue|break", statement.body[:-1]):
                return False
            self.require(condition, False, scope)
            return self.block(statement.otherwise, scope)
        if len(skipped) == 1 and all(given := [absent_argument(each) for each in skipped[0]]):
            present = scope.present.union(filter(None, given))
            self.block(statement.body, replace(scope, values=dict(scope.values), present=present))
        _forget_changes(statement, scope)
        if not _may_succeed(statement, "return|continue|break"):
            return True
        return not statement.otherwise and _goes_on_after(taken, scope)

    def require(self, condition: str, holds: bool, scope: Scope) -> None:
        for clause in clauses_of(condition, holds, self.family):
            absent = {name for name in map(absent_argument, clause) if name}
            terms = [term for term in clause if not absent_argument(term)]
            is_about_empty = any(term[0].startswith("empty$") and term[1] for term in terms)
            terms = [term for term in terms if not (term[0].startswith("empty$") and term[1])]
            inner = replace(
                scope,
                present=scope.present | absent,
                unless_empty=scope.unless_empty or is_about_empty,
            )
            if len(terms) == 1 and (call := _successful_call(terms[0])):
                self.call(*call, inner)
            elif terms:
                self.note(relation_in(terms), inner)

    def call(self, name: str, arguments: list[str], scope: Scope) -> None:
        places = [re.sub(r"^(type|shape)(?=\$)", "", without_brackets(each)) for each in arguments]
        if name == "CanCast" and len(places) == 2:
            self.note(Relation("result-casts", (places[1],)), scope)
            promoted = re.fullmatch(r"PromoteType\(type(\$\d+), type(\$\d+)\)", places[0])
            for place in promoted.groups() if promoted else places[:1]:
                self.note(Relation("casts", (place, places[1])), scope)
        elif name in ("Broadcast", "BroadcastInferShape"):
            self.note(Relation("broadcast", tuple(sorted(places[:2]))), scope)
        else:
            self.function(name, [f"({each})" for each in arguments], scope)

    def note(self, relation: Relation | None, scope: Scope) -> None:
        if not relation or not all(re.fullmatch(r"\$\d+", each) for each in relation.arguments):
            return
        is_trivial = len(set(relation.arguments)) < len(relation.arguments) and not relation.values
        is_circular = relation.name == "present" and scope.present
        if scope.present <= set(relation.arguments) and not is_trivial and not is_circular:
            self.found.append(replace(relation, unless_empty=scope.unless_empty))

    def value(self, text: str, scope: Scope) -> str:
        def known(name: re.Match[str]) -> str:
            if name[0] in scope.values:
                return scope.values[name[0]]
            is_constant = name[0].isupper() or re.match("k[A-Z]", name[0])
            return str(self.source.constants.get(name[0], name[0])) if is_constant else name[0]

        return respelled(NAME.sub(known, text).strip())


def relations_of(source: Source, function: str, family: str) -> list[Relation]:
    """Their arguments are named by place, as `$0`."""
    walk = Walk(source, family)
    count = len(source.functions[function][0][0])
    walk.function(function, [f"${place}" for place in range(count)], Scope({}))
    found = dict.fromkeys(walk.found)
    return [r for r in found if not r.unless_empty or replace(r, unless_empty=False) not in found]


def _successful_call(term: Term) -> tuple[str, list[str]] | None:
    text, holds = term
    for sign in ("==", "!="):
        sides = [without_brackets(side) for side in split_outside_brackets(text, sign)]
        if len(sides) == 2 and "ACLNN_SUCCESS" in sides:
            sides.remove("ACLNN_SUCCESS")
            text, holds = sides[0], holds == (sign == "==")
    return as_call(text) if holds else None


def _refuses(statement: Statement, condition: str) -> bool:
    passes_on_status = statement.head.startswith("return") and "!= ACLNN_SUCCESS" in condition
    return not statement.keyword and bool(passes_on_status or REFUSAL.fullmatch(statement.head))


def _may_succeed(statement: Statement, exits: str, part: Sequence[Statement] | None = None) -> bool:
    """It holds a way out that is no refusal."""
    inside = statement if part is None else Statement("{", "", tuple(part))
    return any(
        re.match(rf"(?:(?:case .*?|default): )*(?:{exits})\b", text) and not REFUSAL.search(text)
        for text in inside.simple_parts
    )


def _forget_changes(statement: Statement, scope: Scope) -> None:
    for text in statement.simple_parts:
        scope.values.update(dict.fromkeys(CHANGE.findall(text), "unknown"))


def _goes_on_after(early_return: list[Clause], scope: Scope) -> bool:
    """What follows still binds a call that has no empty argument, and lacks none."""
    for clause in early_return:
        if all(says_empty(term) or absent_argument(term) for term in clause):
            scope.unless_empty |= any(map(says_empty, clause))
            scope.present = scope.present.union(filter(None, map(absent_argument, clause)))
            return True
    return False
