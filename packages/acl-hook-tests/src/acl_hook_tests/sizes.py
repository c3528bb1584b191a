"""Numbers of bytes, as people write them."""

from __future__ import annotations

import re
from fractions import Fraction

from acl_hook_tests.errors import BadInput

MIB = 1 << 20
UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
MAX_SIZE = 1 << 60


def parse_size(text: str) -> int:
    pattern = r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?(?:([KMGT])i?)?B?"
    match = re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII)
    if not match:
        raise BadInput(f"{text!r} is not a size such as 512M or 8GiB")
    size = int(Fraction(match[1]) * 1024 ** "BKMGT".index((match[2] or "B").upper()))
    if size > MAX_SIZE:
        raise BadInput(f"{text!r} is more than 1 EiB")
    return size


def format_size(size: int) -> str:
    power = min(max(abs(size).bit_length() - 1, 0) // 10, len(UNITS) - 1)
    return f"{size / 1024**power:.1f} {UNITS[power]}" if power else f"{size} B"
