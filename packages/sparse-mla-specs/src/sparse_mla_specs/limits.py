"""The memory that one case may take, and how sizes are written."""

from __future__ import annotations

import re

DEFAULT_MEMORY_LIMIT = 8 * 2**30
_UNITS = {"T": 2**40, "G": 2**30, "M": 2**20, "K": 2**10}


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([KMGT])(?:I?B)?", text.strip().upper())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 512M or 16G")
    return int(float(match[1]) * _UNITS[match[2]])


def format_size(size: int) -> str:
    unit = next((unit for unit, factor in _UNITS.items() if size >= factor), "K")
    return f"{size / _UNITS[unit]:.4g} {unit}iB"
