"""The rated speeds of each chip, for its DCMI and for the modelled clock."""

from __future__ import annotations

from acl_sim.chips import Chip

# By the start of the name: the cores' clock in MHz, and the memory's bandwidth in GB/s.
RATINGS = {
    "Ascend910A": (1000, 1200),
    "Ascend310P": (1080, 204),
    "Ascend910B1": (1850, 1600),
    "Ascend910B4": (1500, 800),
    "Ascend910B": (1800, 1600),
    "Ascend910_936": (1500, 800),
    "Ascend910_939": (1850, 1600),
    "Ascend910_93": (1800, 1600),
    "Ascend950": (1650, 1600),
}


def speed_variables(chip: Chip) -> dict[str, str]:
    start = max(filter(chip.name.startswith, RATINGS), key=len)
    megahertz, bandwidth = RATINGS[start]
    return {"ACL_SIM_MEGAHERTZ": str(megahertz), "ACL_SIM_MEMORY_GB_PER_SECOND": str(bandwidth)}
