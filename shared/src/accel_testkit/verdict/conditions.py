"""The headings of known-failures files, which confine entries to devices, chips and releases."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.version import InvalidVersion, Version

from accel_testkit.errors import UsageError
from accel_testkit.stack import leading_version

# Plain order. In a PEP 440 specifier, `>2.10.0` would leave out 2.10.0.post2.
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_WORD = re.compile(r"(?P<key>[^<>=!]+)(?P<test>[<>=!].*)")
_BOUND = re.compile(r"(?P<sign>[<>]=?|[=!]=)(?P<value>[^<>=!]+)")
_EXAMPLE = "a heading looks like `[device=cpu torch=2.13.* torch_npu>=2.9,<2.13]`"


def matches(pattern: str, text: str) -> bool:
    """Only `*` is special: case ids are full of brackets."""
    first, *rest = pattern.split("*")
    if not rest:
        return text == pattern
    if not text.startswith(first):
        return False
    position = len(first)
    for part in rest[:-1]:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text[position:].endswith(rest[-1])


@dataclass(frozen=True)
class Bound:
    """One comparison of a heading, such as `torch_npu<2.13`."""

    key: str
    sign: str
    value: str

    def holds_for(self, fact: str) -> bool:
        if not _is_version(self.value):
            return matches(self.value, fact) == (self.sign == "==")
        release, bound = leading_version(fact), leading_version(self.value)
        return bool(release and bound and _COMPARISONS[self.sign](release, bound))


def read_heading(heading: str, place: str) -> tuple[dict[str, str], tuple[Bound, ...]]:
    """Its `key=pattern` words, and its comparisons."""
    if not heading.endswith("]"):
        raise UsageError(f"{place}: {_EXAMPLE}")
    patterns = {}
    bounds = []
    for word in heading[1:-1].split():
        found = _WORD.fullmatch(word)
        if not found or found["test"] == "=":
            raise UsageError(f"{place}: {_EXAMPLE}")
        key, test = found["key"], found["test"]
        if test.startswith("=") and not test.startswith("=="):
            patterns[key] = test[1:]
        else:
            bounds += [_read_bound(key, text, place) for text in test.split(",")]
    return patterns, tuple(bounds)


def _read_bound(key: str, text: str, place: str) -> Bound:
    found = _BOUND.fullmatch(text)
    if not found:
        raise UsageError(f"{place}: {_EXAMPLE}")
    if found["sign"] not in ("==", "!=") and not _is_version(found["value"]):
        raise UsageError(f"{place}: {found['value']!r} is not a version such as 2.10.0.post2")
    return Bound(key, found["sign"], found["value"])


def _is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def facts_of(environment: Mapping[str, Any]) -> dict[str, str]:
    """What a heading can ask about, from a report's environment."""
    facts = {**environment, **environment.get("versions", {})}
    return {key: str(value) for key, value in facts.items()}
