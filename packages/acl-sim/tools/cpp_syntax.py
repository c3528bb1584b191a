"""Just enough of C++'s syntax to walk a function that checks its arguments."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

BRACKETS = {"(": 1, "{": 1, "[": 1, ")": -1, "}": -1, "]": -1}
COMPOUND = re.compile(r"\s*(?:(if|for|while|switch)\s*(?:constexpr\s*)?\(|\{)")
ELSE = re.compile(r"\s*else\b")


@dataclass(frozen=True)
class Statement:
    keyword: str
    """Empty for a simple statement, and "{" for a block."""
    head: str
    """A simple statement's text, or what stands in the brackets after the keyword."""
    body: tuple[Statement, ...] = ()
    otherwise: tuple[Statement, ...] = ()

    @property
    def simple_parts(self) -> list[str]:
        inner = [text for each in (*self.body, *self.otherwise) for text in each.simple_parts]
        return inner if self.keyword else [self.head]


def closing(text: str, start: int) -> int:
    """The place of the bracket that closes the one at `start`."""
    depth = 0
    for bracket in re.compile(r"[(){}]").finditer(text, start):
        depth += BRACKETS[bracket[0]]
        if depth == 0:
            return bracket.start()
    return len(text)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for mark in re.finditer(rf"[(){{}}\[\]]|{re.escape(separator)}", text):
        depth += BRACKETS.get(mark[0], 0)
        if depth == 0 and mark[0] == separator:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]


def without_brackets(text: str) -> str:
    text = text.strip()
    while text.startswith("(") and closing(text, 0) == len(text) - 1:
        text = text[1:-1].strip()
    return text


def as_call(text: str) -> tuple[str, list[str]] | None:
    """The function's name and its arguments, if the text is one call."""
    match = re.match(r"(?:\w*::)*(\w+)\s*\(", text)
    if not match or closing(text, match.end() - 1) != len(text) - 1:
        return None
    return match[1], split_outside_brackets(text[match.end() : -1], ",")


@functools.cache
def statements_of(body: str) -> tuple[Statement, ...]:
    text = " ".join(re.sub(r"^\s*#.*", "", body, flags=re.MULTILINE).split())
    statements, place = [], 0
    while place < len(text):
        statement, place = _statement_at(text, place)
        statements.append(statement)
    return tuple(statements)


def _statement_at(text: str, start: int) -> tuple[Statement, int]:
    match = COMPOUND.match(text, start)
    if not match:
        end = start
        while (mark := re.compile(r"[({;]|$").search(text, end)) and mark[0] in ("(", "{"):
            end = closing(text, mark.start()) + 1
        end = mark.start() if mark else len(text)
        return Statement("", text[start:end].strip()), end + 1
    end = closing(text, match.end() - 1)
    inside = text[match.end() : end]
    if not match[1]:
        return Statement("{", "", statements_of(inside)), end + 1
    body, end = _block_at(text, end + 1)
    otherwise: tuple[Statement, ...] = ()
    if match[1] == "if" and (word := ELSE.match(text, end)):
        otherwise, end = _block_at(text, word.end())
    return Statement(match[1], inside, body, otherwise), end


def _block_at(text: str, start: int) -> tuple[tuple[Statement, ...], int]:
    statement, end = _statement_at(text, start)
    return statement.body if statement.keyword == "{" else (statement,), end
