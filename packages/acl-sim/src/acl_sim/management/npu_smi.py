"""`npu-smi info`, in each chip's layout. As the real one, it asks DCMI.

It runs as a script, with the library's path as its first argument.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence

HEALTH = ("OK", "Warning", "Alarm", "Critical")
MODELLED = "info, info -m, info -l, info -t health -i NPU [-c CHIP]"


class Node:
    def __init__(self, library: str) -> None:
        self.dcmi = ctypes.CDLL(library)
        self.family = os.environ["ACL_SIM_CHIP_FAMILY"]
        self.is_950 = self.family == "950"
        (self.dcmi.dcmiv2_init if self.is_950 else self.dcmi.dcmi_init)()
        places = map(int, os.environ["ACL_SIM_CARD_PLACES"].split(":"))
        self.chips = [Chip(self, logical, place) for logical, place in enumerate(places)]

    def npus(self) -> dict[int, list[Chip]]:
        return {
            each.npu: [chip for chip in self.chips if chip.npu == each.npu] for each in self.chips
        }


class Chip:
    def __init__(self, node: Node, logical: int, physical: int) -> None:
        self.node, self.logical, self.physical = node, logical, physical
        self.npu, self.chip = divmod(physical, 2 if node.family == "910_93" else 1)
        self.npu += node.family == "310P"
        self.name = self._ask("chip_info").raw[32:64].rstrip(b"\0").decode()
        self.health = HEALTH[self._number("health")]
        self.celsius = self._number("temperature")
        self.watts = self._number("power_info") / 10 or "NA"
        self.bus = (
            f"0000:{self._number('pcie_info' if node.is_950 else 'pcie_info_v2', 5):02X}:00.0"
        )

    def processes(self) -> list[int]:
        count = ctypes.c_int()
        name = "proc_mem_info" if self.node.is_950 else "resource_info"
        words = memoryview(self._ask(name, ctypes.byref(count)).raw).cast("i")
        return list(words[: 4 * count.value : 4])

    def _ask(self, name: str, *more: object) -> ctypes.Array[ctypes.c_char]:
        answer = ctypes.create_string_buffer(512)
        if self.node.is_950:
            self.node.dcmi[f"dcmiv2_get_device_{name}"](self.npu, answer, *more)
        else:
            self.node.dcmi[f"dcmi_get_device_{name}"](self.npu, self.chip, answer, *more)
        return answer

    def _number(self, name: str, index: int = 0) -> int:
        return memoryview(self._ask(name).raw).cast("i")[index]


def show_mapping(node: Node) -> None:
    columns = ["NPU ID", "Chip ID", "Chip Logic ID", "Chip Name"]
    if node.family == "910_93":
        columns.insert(3, "Chip Phy-ID")
    if node.is_950:
        columns = ["NPU ID", "Slot ID", "Chip ID", "Chip Phy-ID", "Chip Name"]
    rows: list[dict[str, object]] = [{name: name for name in columns}]
    if node.family == "910_93":
        rows.append({"NPU ID": -1, "Chip ID": 0, "Chip Name": "Mcu"})
    for npu, chips in node.npus().items():
        for each in chips:
            name = each.name if each.name.startswith("Ascend") else f"Ascend {each.name}"
            ids = {"NPU ID": npu, "Slot ID": each.physical, "Chip ID": each.chip}
            ids |= {"Chip Logic ID": each.logical, "Chip Phy-ID": each.physical}
            rows.append({**ids, "Chip Name": name})
        if node.family in ("910B", "910_93", "310P"):
            controller = 2 if node.family == "910_93" else 1
            rows.append({"NPU ID": npu, "Chip ID": controller, "Chip Name": "Mcu"})
    for row in rows:
        print("\t" + "".join(f"{row.get(name, '-')!s:<31}" for name in columns))


def show_table(node: Node) -> None:
    def row(first: object, second: object, third: object, rest: str) -> None:
        bar = "| " if node.is_950 else ""
        print(f"| {first!s:<7}{bar}{second!s:<19}| {third!s:<14}| {rest:<51}|")

    rule = f"+{'=' * (29 if node.is_950 else 27)}+{'=' * 15}+{'=' * 52}+"
    version = os.environ["ACL_SIM_DRIVER_VERSION"].lower()
    megabytes = int(os.environ["ACL_SIM_INSTALLED_BYTES"]) >> 20
    second_id = {"910_93": "Phy-ID", "310P": "Device"}.get(node.family, "")
    memory = "Memory-Usage(MB)" if node.family == "310P" else "HBM-Usage(MB)"
    print(f"| npu-smi {version:<25}Version: {version}".ljust(len(rule) - 1) + "|")
    row("NPU ID" if node.is_950 else "NPU", "Name", "Health", "Power(W)    Temp(C)")
    row("" if node.is_950 else "Chip", second_id, "Bus-Id", f"AICore(%)   {memory}")
    print(rule)
    for each in node.chips:
        ids = {"Phy-ID": each.physical, "Device": each.logical}
        row(each.npu, each.name, each.health, f"{each.watts:<12}{each.celsius}")
        row(
            "" if node.is_950 else each.chip,
            ids.get(second_id, ""),
            each.bus,
            f"{'NA':<12}NA / {megabytes}",
        )
        print(rule)
    row("NPU", "Chip", "Process id", "")
    print(rule)
    for npu, chips in node.npus().items():
        running = [(each.chip, pid) for each in chips for pid in each.processes()]
        for chip, pid in running:
            row(npu, chip, pid, "")
        if not running:
            print(f"| No running processes found in NPU {npu}".ljust(len(rule) - 1) + "|")
        print(rule)


def show_fields(fields: dict[str, object]) -> None:
    print("".join(f"\t{name:<31}: {value}\n" for name, value in fields.items()))


def main(library: str, words: Sequence[str]) -> int:
    node = Node(library)
    match words:
        case ["info"]:
            show_table(node)
        case ["info", "-m"]:
            show_mapping(node)
        case ["info", "-l"]:
            show_fields({"Total Count": len(node.npus())})
            for number, chips in node.npus().items():
                show_fields({"NPU ID": number, "Chip Count": len(chips)})
        case ["info", "-t", "health", "-i", npu] | ["info", "-t", "health", "-i", npu, "-c", _]:
            chips = [each for each in node.chips if str(each.npu) == npu]
            chips = [each for each in chips if words[6:] in ([], [str(each.chip)])]
            if not chips:
                print("npu-smi: there is no such NPU or chip", file=sys.stderr)
                return 1
            for each in chips:
                show_fields({"NPU ID": npu, "Chip ID": each.chip, "Health": each.health})
        case _:
            print(f"acl-sim: of npu-smi, only these are modelled: {MODELLED}", file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
