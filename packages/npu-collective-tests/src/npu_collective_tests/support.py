"""What HCCL's API reference says that a chip lacks. Asking the library would end the process."""

from __future__ import annotations

import re

FIRST_910 = re.compile(r"Ascend910(Pro|Premium)?[AB]")
ON_A_310P = ("all_reduce", "all_gather", "all_gather_into_tensor", "reduce_scatter_tensor")
NOT_ON_A_FIRST_910 = ("all_gather_uneven", "reduce_scatter_uneven", "graphs")


def why_unsupported(chip: str, nodes: int, feature: str, dtype: str = "float32") -> str | None:
    """`feature` is a collective's name, "send", "graphs" or "training"."""
    is_310p, is_first_910 = chip.startswith("Ascend310P"), FIRST_910.fullmatch(chip)
    if (is_310p or is_first_910) and dtype == "bfloat16":
        return f"the chip {chip} has no bfloat16"
    if is_310p and (feature not in ON_A_310P or dtype == "int64"):
        return f"on the chip {chip} only all-reduce, all-gather and reduce-scatter are tested"
    if is_first_910 and feature in NOT_ON_A_FIRST_910:
        return f"the chip {chip} has no graphs, and no uneven gather or scatter"
    if chip.startswith("Ascend910_93") and nodes > 1 and feature == "reduce_scatter_uneven":
        return f"on the chip {chip} an uneven reduce-scatter cannot span nodes"
    return None


def areas_beyond(chip: str) -> list[str]:
    if chip.startswith("Ascend310P"):
        return ["graphs", "point_to_point", "training"]
    return ["graphs"] if FIRST_910.fullmatch(chip) else []
