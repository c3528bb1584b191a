"""How much memory and work each case takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from accel_testkit import Run

MIB = 2**20
# Of the seven products and six vector operators, a product gets three times as long.
PRODUCT_SHARE, VECTOR_SHARE = 3 / 27, 1 / 27
BURN_SECONDS = {"quick": 3.0, "standard": 90.0, "full": 900.0}
# At standard, the seven together run more than 10,000 products.
SIMULATED_ROUNDS = {"quick": 2, "standard": 92, "full": 300}


class Shape(NamedTuple):
    rows: int
    inner: int
    columns: int


class Length(NamedTuple):
    """A burn goes on until it has had both."""

    seconds: float
    rounds: int


SHORTEST = Length(0, 2)


@dataclass(frozen=True)
class Plan:
    sweep_limit: int | None
    """In bytes, if there is one besides the share of free memory."""
    chunk_bytes: int
    product: Shape
    vector_elements: int
    timed_product: Shape
    """Like the other timed sizes, the same at every level, so that any baseline fits."""
    timed_memory_bytes: int
    timed_copy_bytes: int
    timings: int
    product_burn: Length = SHORTEST
    vector_burn: Length = SHORTEST


ON_HARDWARE = Plan(
    sweep_limit=None,
    chunk_bytes=512 * MIB,
    product=Shape(4096, 8192, 4096),
    vector_elements=2**24,
    timed_product=Shape(4096, 8192, 4096),
    timed_memory_bytes=1024 * MIB,  # far above any L2 cache
    timed_copy_bytes=256 * MIB,
    timings=11,
)
# A simulated card borrows the host's memory and cores.
ON_SIMULATOR = Plan(
    sweep_limit=64 * MIB,
    chunk_bytes=16 * MIB,
    product=Shape(16, 64, 16),
    vector_elements=2**10,
    timed_product=Shape(64, 256, 64),
    timed_memory_bytes=MIB,
    timed_copy_bytes=MIB,
    timings=3,
)


def plan_for(run: Run) -> Plan:
    plan, seconds = ON_HARDWARE, run.options.get("duration")
    if run.device == "sim":
        plan = ON_SIMULATOR
        if not seconds:
            return replace(plan, product_burn=Length(0, SIMULATED_ROUNDS[run.level]))
    elif run.level == "quick":
        plan = replace(plan, product=Shape(2048, 4096, 2048))
    seconds = seconds or BURN_SECONDS[run.level]
    return replace(
        plan,
        product_burn=Length(seconds * PRODUCT_SHARE, 2),
        vector_burn=Length(seconds * VECTOR_SHARE, 2),
    )
