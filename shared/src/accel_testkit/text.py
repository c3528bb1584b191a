"""Putting text from cases and files into words for a terminal or a report."""

import re
from collections.abc import Iterable
from itertools import islice

# Control characters, those that reorder a line on screen, and those that XML forbids.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some_of(items: Iterable[object], limit: int = 8) -> str:
    words = [str(item) for item in islice(items, limit + 1)]
    return ", ".join(words[:limit]) + (", ..." if len(words) > limit else "")
