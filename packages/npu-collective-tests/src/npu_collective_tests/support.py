"""What HCCL's API reference says that a chip lacks. Asking the library would end the process."""

from __future__ import annotations

from accel_testkit import chip_family

ON_A_310P = ("all_reduce", "all_gather", "all_gather_into_tensor", "reduce_scatter_tensor")
UNEVEN = ("all_gather_uneven", "reduce_scatter_uneven")
AREAS_BEYOND = {"310P": ["graphs", "point_to_point", "training"], "910A": ["graphs"]}


def why_unsupported(chip: str, nodes: int, feature: str, dtype: str = "float32") -> str | None:
    """`feature` is a collective's name, "send", "graphs" or "training"."""
    family = chip_family(chip)
    if family in ("310P", "910A") and dtype == "bfloat16":
        return f"the chip {chip} has no bfloat16"
    if family == "310P" and (feature not in ON_A_310P or dtype == "int64"):
        return f"on the chip {chip} only all-reduce, all-gather and reduce-scatter are tested"
    if family == "910A" and feature in (*UNEVEN, "graphs"):
        return f"the chip {chip} has no graphs, and no uneven gather or scatter"
    if family == "910_93" and nodes > 1 and feature in UNEVEN:
        return f"on the chip {chip} an uneven gather or scatter cannot span nodes"
    if family == "950" and nodes > 1 and dtype == "int64" and "reduce" in feature:
        return f"on the chip {chip} a reduction of int64 cannot span nodes"
    return None


def areas_beyond(chip: str) -> list[str]:
    return AREAS_BEYOND.get(chip_family(chip), [])
