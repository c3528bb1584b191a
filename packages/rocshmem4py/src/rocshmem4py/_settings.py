"""The environment variables that configure a job."""

import os
import re

TRANSPORTS = ("rocshmem", "shm", "mpi")
MAX_HEAP_BYTES = 1 << 40

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def requested_transport() -> str:
    name = os.environ.get("ROCSHMEM4PY_TRANSPORT", "").strip().lower() or "auto"
    if name not in ("auto", *TRANSPORTS):
        raise ValueError(f"ROCSHMEM4PY_TRANSPORT must be auto, rocshmem, shm or mpi, not {name!r}")
    return name


def heap_bytes() -> int:
    text = os.environ.get("ROCSHMEM_HEAP_SIZE", "").strip() or "1G"
    match = re.fullmatch(r"([0-9]{1,20}) ?([KMGT]?)(?:I?B)?", text.upper())
    size = int(match[1]) * _UNITS[match[2]] if match else 0
    if not 0 < size <= MAX_HEAP_BYTES:
        raise ValueError(
            f"ROCSHMEM_HEAP_SIZE must be a size from 1 byte to 1T, such as 1073741824 or 512M, "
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
