"""The published peaks of chips. A card under half of one is broken, whatever its peers do."""

from __future__ import annotations

from typing import NamedTuple

FLOOR = 0.5
OPERATIONS_A_CYCLE = 8192  # of one cube core, in 16 bits


class Peak(NamedTuple):
    cores: int
    megahertz: int
    bytes_per_second: float | None = None

    @property
    def operations_per_second(self) -> float:
        return self.cores * OPERATIONS_A_CYCLE * self.megahertz * 1e6


# From the platform files of github.com/hicann/runtime. Few chips have a published bandwidth.
PEAKS = {
    "Ascend910B1": Peak(24, 1850, 1.6e12),
    "Ascend910B2": Peak(24, 1800, 1.6e12),
    "Ascend910B2C": Peak(24, 1800, 1.6e12),
    "Ascend910B3": Peak(20, 1800, 1.6e12),
    "Ascend910B4": Peak(20, 1500),
    "Ascend910B4-1": Peak(20, 1500),
    "Ascend910_9362": Peak(20, 1500),
    "Ascend910_9372": Peak(20, 1800),
    "Ascend910_9381": Peak(24, 1800),
    "Ascend910_9382": Peak(24, 1800),
    "Ascend910_9391": Peak(24, 1850),
    "Ascend910_9392": Peak(24, 1850),
    "Ascend950PR_9579": Peak(28, 1650, 1.6e12),
    "Ascend950PR_9589": Peak(32, 1650, 1.6e12),
}
