"""The environment variables that configure a job."""

import os
import re
from fractions import Fraction

TRANSPORTS = ("rocshmem", "shm", "mpi")
MAX_HEAP_BYTES = 1 << 40

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_SIZE = re.compile(
    r"(?P<number>[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*(?:(?P<unit>[KMGT])I?)?B?"
)


def requested_transport() -> str:
    name = os.environ.get("ROCSHMEM4PY_TRANSPORT", "").strip().lower() or "auto"
    if name not in ("auto", *TRANSPORTS):
        raise ValueError(f"ROCSHMEM4PY_TRANSPORT must be auto, rocshmem, shm or mpi, not {name!r}")
    return name


def heap_bytes() -> int:
    text = os.environ.get("ROCSHMEM_HEAP_SIZE", "").strip() or "1G"
    found = _SIZE.fullmatch(text.upper())
    size = int(Fraction(found["number"]) * _UNITS[found["unit"] or ""]) if found else 0
    if not 0 < size <= MAX_HEAP_BYTES:
        raise ValueError(
            f"ROCSHMEM_HEAP_SIZE must be a size from 1 byte to 1T, such as 1073741824 or 1.5G, "
            f"not {text!r}"
        )
    return size


def init_timeout() -> float:
    text = os.environ.get("ROCSHMEM4PY_INIT_TIMEOUT", "").strip() or "120"
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text) or float(text) == 0:
        raise ValueError(
            f"ROCSHMEM4PY_INIT_TIMEOUT must be a positive number of seconds, not {text!r}"
        )
    return float(text)
