"""Sizes the golden's steps by the processor's caches."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple

from accel_testkit.sizes import parse_size
from sparse_mla_specs.spec.signature import HEAD_DIM

_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_USUAL_BYTES = {2: 2**20, 3: 2**21}
_ROW_BYTES = 4 * HEAD_DIM


class StepSizes(NamedTuple):
    gather_rows: int
    """Rows that are gathered and widened at once, so that they stay in L2 in between."""
    step_rows: int
    """Widened rows that wait in L2 and L3 between the two products."""


@functools.cache
def step_sizes(caches: Path = _CACHES) -> StepSizes:
    share = dict(_USUAL_BYTES)
    for cache in caches.glob("index*"):
        try:
            level, size, cpus = (
                (cache / name).read_text() for name in ("level", "size", "shared_cpu_map")
            )
            share[int(level)] = parse_size(size) // int(cpus.replace(",", ""), 16).bit_count()
        except (OSError, ValueError, ZeroDivisionError):
            continue
    # Below the lower limits, the time goes to Python.
    gather_rows = min(max(share[2] // _ROW_BYTES, 256), 1024)
    step_rows = min(max((share[2] + share[3]) // _ROW_BYTES, 1024), 2048)
    return StepSizes(gather_rows, step_rows)
