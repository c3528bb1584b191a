"""The memory that one case may take, and how sizes are written."""

from __future__ import annotations

DEFAULT_MEMORY_LIMIT = 8 * 2**30
_UNITS = {"T": 2**40, "G": 2**30, "M": 2**20, "K": 2**10}


def format_size(size: int) -> str:
    unit = next((unit for unit, factor in _UNITS.items() if size >= factor), "K")
    return f"{size / _UNITS[unit]:.4g} {unit}iB"
