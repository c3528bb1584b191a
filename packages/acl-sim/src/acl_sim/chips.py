"""The chips that can be simulated, and what each lacks with a given driver."""

from __future__ import annotations

import re
from dataclasses import dataclass

MIB = 2**20
GIB = 2**30
DEFAULT_DRIVER = "26.0.0"


@dataclass(frozen=True)
class Chip:
    name: str
    memory_bytes: int
    """As npu-smi shows it."""
    cube_cores: int
    vector_cores: int
    l2_bytes: int
    stream_limit: int = 1984

    @property
    def family(self) -> str:
        return next(name for name in FIRST_DRIVERS if self.name.startswith(f"Ascend{name}"))

    @property
    def offered_bytes(self) -> int:
        """What is left for programs."""
        return self.memory_bytes - DRIVER_MIB[self.family, self.memory_bytes // GIB] * MIB

    @property
    def stream_id_limit(self) -> int:
        return 65535 if self.family == "950" else 32768

    def absent_features(self, driver: str) -> list[str]:
        first_drivers = FIRST_DRIVERS[self.family]
        return [
            feature
            for feature in FEATURES
            if feature not in first_drivers
            or parse_driver(driver) < parse_driver(first_drivers[feature])
        ]


# What the driver keeps, by family and GiB of memory.
DRIVER_MIB = {
    # Real cards report totals of 60.96, 29.50 and 61.27 GiB.
    ("910B", 64): 3116,
    ("910B", 32): 2560,
    ("910_93", 64): 2796,
    # These are estimates, after the nearest of those.
    ("910_93", 32): 2560,
    ("910A", 32): 2560,
    ("950", 128): 3116,
    ("310P", 21): 0,  # of 24 GB
}
# vLLM finds 60.6 of a real 910B's 60.96 GiB free when it starts.
CONTEXT_BYTES = 368 * MIB
FEATURES = (
    "graphs",
    "task_updates",
    "software_queues",  # with these, a graph takes no hardware queue until it is replayed
    "value_waits",
    "ipc_events",
    "bfloat16",
    "inf_nan",
)
ANY_DRIVER = "0.0.0"
_CURRENT_CHIPS = {
    **dict.fromkeys(FEATURES, ANY_DRIVER),
    "task_updates": "25.0.RC1",
    "software_queues": "25.5.1",
}
# By family: the first driver with which it has each feature.
FIRST_DRIVERS: dict[str, dict[str, str]] = {
    "910A": {},
    "310P": {"graphs": ANY_DRIVER, "task_updates": "26.0.RC1"},
    "910B": _CURRENT_CHIPS,
    "910_93": _CURRENT_CHIPS,
    "950": _CURRENT_CHIPS,
}

CHIPS = {
    chip.name: chip
    for chip in [
        Chip("Ascend910A", 32 * GIB, 32, 32, 32 * MIB),
        Chip("Ascend310P3", 21 * GIB, 8, 7, 16 * MIB, stream_limit=1024),
        Chip("Ascend910B1", 64 * GIB, 24, 48, 192 * MIB),
        Chip("Ascend910B2", 64 * GIB, 24, 48, 192 * MIB),
        Chip("Ascend910B2C", 64 * GIB, 24, 48, 192 * MIB),
        Chip("Ascend910B3", 64 * GIB, 20, 40, 192 * MIB),
        Chip("Ascend910B4", 32 * GIB, 20, 40, 96 * MIB),
        Chip("Ascend910B4-1", 64 * GIB, 20, 40, 168 * MIB),
        Chip("Ascend910_9362", 32 * GIB, 20, 40, 168 * MIB),
        Chip("Ascend910_9372", 64 * GIB, 20, 40, 192 * MIB),
        Chip("Ascend910_9381", 64 * GIB, 24, 48, 192 * MIB),
        Chip("Ascend910_9382", 64 * GIB, 24, 48, 192 * MIB),
        Chip("Ascend910_9391", 64 * GIB, 24, 48, 192 * MIB),
        Chip("Ascend910_9392", 64 * GIB, 24, 48, 192 * MIB),
        Chip("Ascend950PR_9579", 128 * GIB, 28, 56, 128 * MIB),
        Chip("Ascend950PR_9589", 128 * GIB, 32, 64, 128 * MIB),
        Chip("Ascend950PR_9599", 128 * GIB, 36, 72, 128 * MIB),
    ]
}
DEFAULT_CHIP = "Ascend910B3"
# The runtime never reports a family's name, so each stands for one of its chips.
FAMILIES = {
    "Ascend310P": "Ascend310P3",
    "Ascend910B": "Ascend910B3",
    "Ascend910_93": "Ascend910_9382",
    "Ascend950": "Ascend950PR_9579",
}


def context_bytes(memory: int) -> int:
    """A card that `--memory` has made smaller than any real one loses at most a 64th."""
    return min(CONTEXT_BYTES, memory // 64 // (2 * MIB) * 2 * MIB)


def find_chip(name: str) -> Chip:
    full_name = name if name.startswith("Ascend") else f"Ascend{name}"
    if chip := CHIPS.get(FAMILIES.get(full_name, full_name)):
        return chip
    raise ValueError(f"{name!r} is not a known chip; choose from {', '.join(CHIPS)}")


def parse_driver(version: str) -> tuple[int, int, bool, int]:
    """In the order of release: 25.0.RC1 comes before 25.0.0."""
    match = re.fullmatch(r"(\d{1,3})\.(\d{1,3})\.(RC)?(\d{1,3})(\.\d{1,3})?", version, re.I | re.A)
    if not match:
        raise ValueError(f"{version!r} is not a driver's version, such as 25.0.RC1 or 25.5.1")
    return int(match[1]), int(match[2]), not match[3], int(match[4])
