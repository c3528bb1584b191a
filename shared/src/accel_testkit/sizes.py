"""Sizes in bytes, as every command of this repository reads them."""

import re
from fractions import Fraction

UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_SIZE = re.compile(
    r"(?P<number>[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*(?:(?P<unit>[kmgt])i?)?b?"
)


def parse_size(text: str) -> int:
    """The bytes in `4096`, `512M` or `1.5 GiB`, rounded down. Raises `ValueError` otherwise."""
    found = _SIZE.fullmatch(text.strip().lower())
    if not found:
        raise ValueError(f"{text!r} is not a size such as 4096, 512M or 1.5GiB")
    return int(Fraction(found["number"]) * UNITS[found["unit"] or ""])
