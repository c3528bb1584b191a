"""What DCMI does not tell of an Ascend card: its PCIe width, and its network ports."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from accel_testkit.node.health.readings import CardReading
from accel_testkit.node.root import (
    ToolFailed,
    ascend_folder,
    gist_of,
    output_of,
    setting_in,
    text_of,
)


def read_pcie_width(card: CardReading, root: Path) -> None:
    device = root / "sys/bus/pci/devices" / card.pci
    current, most = _lanes(device / "current_link_width"), _lanes(device / "max_link_width")
    if not current or not most:
        card.unread["pcie"] = f"{device} gives no link width"
        return
    # A slot may be narrower than its card.
    slot = _lanes(device.resolve().parent / "max_link_width") or most
    card.pcie_lanes, card.pcie_full_lanes = current, min(most, slot)


def _lanes(file: Path) -> int:
    text = text_of(file).strip()
    return int(text) if text.isdecimal() and int(text) <= 32 else 0


def read_ports(card: CardReading, root: Path, seconds: float) -> None:
    in_driver = ascend_folder(root, "driver") / "tools/hccn_tool"
    tool = str(in_driver) if in_driver.exists() else shutil.which("hccn_tool")
    if not tool:
        card.unread["ports"] = f"there is no {in_driver}"
        return
    card.port_address = setting_in(root / "etc/hccn.conf", f"address_{card.physical}")
    try:
        (_read_port_table if "950" in card.name else _read_roce_port)(card, tool, seconds)
    except ToolFailed as failure:
        card.unread["ports"] = str(failure)


def _read_roce_port(card: CardReading, tool: str, seconds: float) -> None:
    def ask(query: str, pattern: str) -> str:
        output = output_of([tool, "-i", str(card.physical), query, "-g"], seconds / 2)
        if found := re.search(pattern, output):
            return found[1]
        raise ToolFailed(f"`hccn_tool {query}` gave no answer: {gist_of(output)}")

    card.ports_up = {"RoCE": ask("-link", r"link status: *(UP|DOWN)") == "UP"}
    card.counters["times the port came up"] = int(ask("-link_stat", r"link up count *: *(\d+)"))


def _read_port_table(card: CardReading, tool: str, seconds: float) -> None:
    output = output_of([tool, "-g", "-dev_info", "-i", str(card.npu)], seconds)
    rows = [[cell.strip() for cell in line.split("|")] for line in output.splitlines()]
    header = next((row for row in rows if "Link Status" in row), None)
    if header is None:
        raise ToolFailed(f"`hccn_tool -dev_info` lists no ports: {gist_of(output)}")
    for port in (dict(zip(header, row, strict=False)) for row in rows):
        if port.get("Link Status") in ("UP", "DOWN"):
            name = f"{port.get('UDie ID')}/{port.get('Port ID')}"
            card.ports_up[name] = port["Link Status"] == "UP"
