"""Reading npu-smi's tables. Their columns differ between chips, so they are found by name."""

from __future__ import annotations

import re
from typing import NamedTuple

from accel_testkit.node.root import ToolFailed, gist_of

_COLUMN = re.compile(r"NPU ID|Slot ID|Chip ID|Chip Logic ID|Chip Phy-ID|Chip Name|\S+(?: \S+)*")


class Chip(NamedTuple):
    npu: int
    chip: int
    name: str


class State(NamedTuple):
    health: str
    pci: str


def chips_in(mapping: str) -> list[Chip]:
    """From `npu-smi info -m`, in the driver's order, and without the management chips."""
    lines = mapping.splitlines()
    header = next((line for line in lines if "NPU ID" in line and "Chip Name" in line), "")
    columns = _COLUMN.findall(header)
    by_number = {}
    for line in lines if header else ():
        # "Ascend 910B3" is the one value with a space in it.
        row = dict(zip(columns, re.findall(r"(?:Ascend )?\S+", line), strict=False))
        npu, chip, name = (row.get(key, "") for key in ("NPU ID", "Chip ID", "Chip Name"))
        logical = row.get("Chip Logic ID", npu)  # a 950 has no other
        if all(each.isdecimal() for each in (npu, chip, logical)) and name.lower() != "mcu":
            by_number[int(logical), int(chip)] = Chip(int(npu), int(chip), name)
    if not by_number:
        raise ToolFailed(f"`npu-smi info -m` lists no chip: {gist_of(mapping)}")
    return [by_number[number] for number in sorted(by_number)]


def states_in(table: str) -> dict[tuple[int, int], State]:
    """From `npu-smi info`, by NPU and chip. Each chip has two lines."""
    rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()]
    column = next((row.index("Health") for row in rows if "Health" in row), None)
    if column is None:
        raise ToolFailed(f"`npu-smi info` shows no health: {gist_of(table)}")
    states = {}
    for upper, lower in zip(rows, [*rows[1:], []], strict=True):
        if any(cell.startswith("Process id") for cell in upper):
            break
        npu = re.match(r"\d+", upper[1]) if len(upper) > column else None
        if not npu or ":" in upper[column] or upper[column] == "NA":
            continue
        has_lower = len(lower) > column
        chip = re.match(r"\d+", lower[1]) if has_lower else None
        pci = lower[column].lower() if has_lower and ":" in lower[column] else ""
        states[int(npu[0]), int(chip[0]) if chip else 0] = State(upper[column], pci)
    return states


def version_in(table: str) -> str:
    found = re.search(r"Version: *(\S+)", table)
    return found[1] if found else ""
