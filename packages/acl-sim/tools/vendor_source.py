"""Follows each tensor of an `aclnn...GetWorkspaceSize` function to the checks that are made on it.

This reads C++ with patterns, and errs towards accepting.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cpp_syntax import closing
from vendor_pages import SPELLINGS, words

FUNCTION = re.compile(r"\b(\w+)\s*\(([^;{}()]*)\)\s*\{")
KEYWORDS = {"if", "for", "while", "switch", "catch"}
TYPE_LIST = re.compile(r"\b(\w+)\s*=?\s*\{([^{};]*\bDT_[^{};]*)\}\s*;")
CONSTANT = re.compile(r"\b(\w+)\s*=?\s+(\d+)[uUlL]*\s*(?:;|$)", re.MULTILINE)
# A list's name says which chips it is for. A family takes the first kind that a check can reach.
LIST_KINDS = {
    "950": r"950|910_95|REG_?BASE|3510|ARCH_?35|910D|A5",
    "910B": r"910B|910_93|2201|A2",
    "310P": r"310P|2002",
    "310B": r"310B|3002|610|KIRIN",
    "910A": r"910|1001",
}
PREFERENCES = {
    "950": ["950", "910B", "910A"],
    "910B": ["910B", "910A"],
    "910_93": ["910B", "910A"],
    "310P": ["310P", "910A"],
    "910A": ["910A"],
}


@dataclass
class Checks:
    lists: dict[str, set[str]] = field(default_factory=dict)
    """The lists of types that the tensor is held against."""
    max_rank: int = 0
    refuses_private_formats: bool = False
    casts_checked: int = 0
    """How many checks ask whether some type can be cast to its own."""


def dtypes_for(lists: dict[str, set[str]], family: str) -> set[str]:
    by_kind: dict[str, set[str]] = {}
    for name, dtypes in lists.items():
        kinds = (kind for kind, marks in LIST_KINDS.items() if re.search(marks, name.upper()))
        by_kind.setdefault(next(kinds, "any"), set()).update(dtypes)
    reached = [kind for kind in PREFERENCES[family] if kind in by_kind]
    if reached and reached[0] == PREFERENCES[family][0]:
        return by_kind[reached[0]] | by_kind.get("any", set())
    chosen = set().union(by_kind.get("any", ()), *(by_kind[kind] for kind in reached))
    return chosen or set().union(*lists.values())


def dtypes_in(code: str) -> set[str]:
    return {SPELLINGS[name] for name in re.findall(r"\bDT_(\w+)", code) if name in SPELLINGS}


def without_comments(path: Path) -> str:
    return re.sub(r"//.*|/\*[\s\S]*?\*/", "", path.read_text(errors="replace"))


def functions_in(text: str) -> Iterator[tuple[str, list[str], str]]:
    """Each one's name, parameters and body."""
    for match in FUNCTION.finditer(text):
        if match[1] not in KEYWORDS:
            declarations = [words(each.partition("=")[0]) for each in match[2].split(",")]
            body = text[match.end() : closing(text, match.end() - 1)]
            yield match[1], [each[-1] for each in declarations if each], body


@functools.cache
def _names_in(code: str) -> set[str]:
    return set(words(code))


@functools.cache
def _calls_in(body: str) -> list[tuple[str, list[str]]]:
    calls = []
    for match in re.finditer(r"\b(\w+)\s*\(", body):
        arguments = [""]
        for piece in body[match.end() : closing(body, match.end() - 1)].split(","):
            arguments[-1] += piece + " "
            if len(re.findall("[({]", arguments[-1])) == len(re.findall("[)}]", arguments[-1])):
                arguments.append("")
        calls.append((match[1], [each.strip() for each in arguments[:-1]]))
    return calls


def _is_detour(test: re.Match[str]) -> bool:
    """A rank above the bound leads to a warning or a reshape, and to no refusal."""
    opening = re.compile(r"[)\s]*\{").match(test.string, test.end())
    if test[1] != ">" or not opening:
        return False
    block = test.string[opening.end() : closing(test.string, opening.end() - 1)]
    return not re.search("OP_LOGE|return", block)


class Source:
    """One file, over the shared files whose functions it may call."""

    def __init__(self, paths: list[Path], shared: Source | None = None) -> None:
        text = re.sub(r'"(?:\\.|[^"\\\n])*"', '""', "\n".join(map(without_comments, paths)))
        self.functions: dict[str, list[tuple[list[str], str]]] = {}
        for name, parameters, body in functions_in(text):
            self.functions.setdefault(name, []).append((parameters, body))
        self.lists: dict[str, set[str]] = {}
        for name, members in TYPE_LIST.findall(text):
            self.lists.setdefault(name, set()).update(dtypes_in(members))
        self.constants: dict[str, int] = {name: int(n) for name, n in CONSTANT.findall(text)}
        self.own_lists = self.lists
        self._reachable: dict[str, str] = {}
        if shared:
            self.functions = shared.functions | self.functions
            self.lists = shared.lists | self.lists
            self.constants = shared.constants | self.constants

    def reachable_code(self, function: str) -> str:
        if function in self._reachable:
            return self._reachable[function]
        bodies: dict[str, str] = {}
        waiting = [function]
        while waiting:
            name = waiting.pop()
            if name in self.functions and name not in bodies:
                bodies[name] = "".join(body for _, body in self.functions[name])
                waiting += [callee for callee, _ in _calls_in(bodies[name])]
        return self._reachable.setdefault(function, "".join(bodies.values()))

    def checks_on(self, function: str, place: int) -> Checks:
        checks = Checks()
        parameters, body = self.functions[function][0]
        self._follow(body, parameters[place], {}, checks, [function])
        return checks

    def _follow(
        self, body: str, tensor: str, passed: dict[str, str], checks: Checks, callers: list[str]
    ) -> None:
        """`passed` has the callers' code for each of this function's parameters."""
        aliases = re.findall(rf"(\w+)\s*=\s*(?:const_cast<[^>]*>\()?{tensor}\)?;", body)
        it = r"(?:const_cast<[^>]*>)?[(*]*\b(?:{})\b\)?(?:\[\w+\])?".format(
            "|".join([tensor, *aliases])
        )
        rank = rf"{it}->GetViewShape\(\)\.GetDimNum\(\)"
        rank = "|".join(
            [rank, *(rf"\b{each}" for each in re.findall(rf"(\w+)\s*=\s*{rank};", body))]
        )
        tests = re.finditer(rf"(?:{rank})\s*(>|!=|<=|==)\s*(?:static_cast<\w+>\()?(\w+)", body)
        bounds = [
            test[2] for test in tests if self._number(test[2], passed) > 1 and not _is_detour(test)
        ]
        if re.search(rf"IsPrivateFormat\({it}->GetStorageFormat\(\)\)[^;{{&]*\{{\s*OP_LOGE", body):
            checks.refuses_private_formats = True
        for callee, arguments in _calls_in(body):
            places = [n for n, each in enumerate(arguments) if re.fullmatch(it, each)]
            is_type = arguments and re.fullmatch(rf"{it}->GetDataType\(\)", arguments[0])
            if (callee == "OP_CHECK_DTYPE_NOT_SUPPORT" and 0 in places) or (
                callee == "CheckType" and is_type
            ):
                reached = words(self._expanded(arguments[1], body, passed))
                checks.lists |= {name: self.lists[name] for name in reached if name in self.lists}
            elif callee in ("OP_CHECK_MAX_DIM", "OP_CHECK_WRONG_DIMENSION") and 0 in places:
                bounds.append(arguments[1])
            elif callee == "OP_CHECK_RESULT_DTYPE_CAST_FAILED":
                checks.casts_checked += bool(re.fullmatch(rf"{it}->GetDataType\(\)", arguments[1]))
            elif places and callee not in callers:
                for parameters, inner in self.functions.get(callee, []):
                    if len(parameters) >= len(arguments):
                        code = (self._expanded(each, body, passed) for each in arguments)
                        given = dict(zip(parameters, code, strict=False))
                        for place in places:
                            self._follow(
                                inner, parameters[place], given, checks, [*callers, callee]
                            )
        if re.search(rf"if \([^;{{]*\bIsContiguous\({it}\)", body) and "return true" in body:
            return  # only a strided view reaches these bounds
        checks.max_rank = max([checks.max_rank, *(self._number(each, passed) for each in bounds)])

    def _expanded(self, expression: str, body: str, passed: dict[str, str]) -> str:
        """The names of the lists and constants that may flow into the expression."""
        seen: set[str] = set()
        waiting = words(expression)
        while waiting:
            name = waiting.pop()
            if name not in seen and name not in ("op", "std", "GetDataType"):
                seen.add(name)
                assigned = re.findall(rf"\b{name}\s*=(?!=)([^;]*);", body)
                waiting += words(" ".join([*assigned, passed.get(name, "")]))
                if name in self.functions:
                    seen |= _names_in(self.reachable_code(name))
        known = [name for name in seen if name in self.lists or name in self.constants]
        return expression if expression.isdigit() else " ".join(sorted(known))

    def _number(self, expression: str, passed: dict[str, str]) -> int:
        names = re.findall(r"\w+", passed.get(expression, expression))
        numbers = [int(each) if each.isdigit() else self.constants.get(each, 0) for each in names]
        return max((each for each in numbers if each <= 25), default=0)
