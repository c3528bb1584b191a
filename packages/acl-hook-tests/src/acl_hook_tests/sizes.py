"""Numbers of bytes, as people write them."""

from __future__ import annotations

from accel_testkit import sizes
from acl_hook_tests.errors import BadInput

MIB = 1 << 20
UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
MAX_SIZE = 1 << 60


def parse_size(text: str) -> int:
    try:
        size = sizes.parse_size(text)
    except ValueError as error:
        raise BadInput(str(error)) from None
    if size > MAX_SIZE:
        raise BadInput(f"{text!r} is more than 1 EiB")
    return size


def format_size(size: int) -> str:
    power = min(max(abs(size).bit_length() - 1, 0) // 10, len(UNITS) - 1)
    return f"{size / 1024**power:.1f} {UNITS[power]}" if power else f"{size} B"
