"""The chips that can be simulated. Only what a program can ask the runtime about differs."""

from __future__ import annotations

from dataclasses import dataclass

MIB = 2**20
GIB = 2**30


@dataclass(frozen=True)
class Chip:
    name: str
    memory_bytes: int
    cube_cores: int
    vector_cores: int
    l2_bytes: int
    stream_limit: int = 1984


CHIPS = {
    chip.name: chip
    for chip in [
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
    "Ascend910B": "Ascend910B3",
    "Ascend910_93": "Ascend910_9382",
    "Ascend950": "Ascend950PR_9579",
}


def find_chip(name: str) -> Chip:
    full_name = name if name.startswith("Ascend") else f"Ascend{name}"
    if chip := CHIPS.get(FAMILIES.get(full_name, full_name)):
        return chip
    raise ValueError(f"{name!r} is not a known chip; choose from {', '.join(CHIPS)}")
