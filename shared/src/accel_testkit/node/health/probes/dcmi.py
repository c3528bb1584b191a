"""Ascend cards, through both generations of DCMI."""

from __future__ import annotations

import ctypes
import struct
from pathlib import Path
from typing import Any

from accel_testkit.node.health.probes import Refused, Values
from accel_testkit.node.health.readings import READINGS
from accel_testkit.node.root import ascend_folder

LIBRARY = "libdcmi.so"
NO_SUCH_CHIP = (-8007, -8008)
UNSUPPORTED = -8255
MEANINGS = {
    -8002: "not permitted to this user",
    -8005: "an inner error, as when another container holds the card",
    -8006: "timed out",
    -8008: "no such device",
    -8012: "not ready",
    -8013: "not allowed in a container",
    -8020: "in use, as by another container",
    UNSUPPORTED: "not supported",
}
# Where the second generation's name is not the first's.
SECOND_NAMES = {
    "die_v2": "die_id",
    "errorcode_string": "error_info",
    "errorcode_v2": "error_code_list",
    "pcie_info_v2": "pcie_info",
    "resource_info": "proc_mem_info",
}
# The vendor's structures, as `struct` formats. Some grow between releases, so buffers are larger.
LAYOUTS = {
    "dcmi_chip_info": "32s32s32sI",
    "dcmi_die_id": "5I",
    "dcmi_pcie_info_all": "4Ii3I32x",
    "dcmi_ecc_info": "i6I",
    "dcmi_proc_mem_info": "iL",
    "dcmi_hccs_statues": "2I4x",
    "dcmi_hccs_lane_info": "17I64x",
    "dcmi_hccs_statistic_info": "64I256x",
}
BUFFER_BYTES = 16384
MOST_CARDS, MOST_CODES, TEXT_BYTES = 64, 128, 256
VIRTUAL_DIE, PHYSICAL_DIE = 1, 2
DDR, HBM = 0, 2
CURRENT_CLOCK, RATED_CLOCK = 7, 9
# A module and a query of dcmi_get_device_info.
WHY_SLOW, HCCS_STATUS, HCCS_LANES, HCCS_ERRORS = (8, 9), (16, 0), (16, 1), (16, 3)
THROTTLE_BITS = {
    2: "heat",
    3: "current",
    4: "current",
    5: "power brake",
    8: "supply noise",
    10: "power cap",
}
LANES_OF_MODE = (0, 1, 4, 2)
# By a part of the chip's name: the readings of parts that it lacks.
LACKING = {
    "310": ("throttling", "power", "links", "ports"),
    "910A": ("throttling", "links"),
    "910Pr": ("throttling", "links"),
    "950": ("links",),
}


class Dcmi:
    def __init__(self, root: Path) -> None:
        self._library = _load(root)
        self.is_simulated = hasattr(self._library, "aclsimIsSimulator")
        status = self._status("dcmi_init")
        self._is_second = status == UNSUPPORTED
        if self._is_second:
            self._call("dcmiv2_init")
        elif status:
            raise _refusal("dcmi_init", status)

    def list_cards(self) -> list[Values]:
        count, ids = ctypes.c_int(), (ctypes.c_int * MOST_CARDS)()
        if self._is_second:
            self._call("dcmiv2_get_device_list", ids, ctypes.byref(count), MOST_CARDS)
            cards = [self._card_of_second(npu) for npu in sorted(ids[: count.value])]
        else:
            self._call("dcmi_get_card_list", ctypes.byref(count), ids, MOST_CARDS)
            by_logical_id = {}
            for npu in ids[: count.value]:
                by_logical_id.update(self._chips_of_first(npu))
            cards = [by_logical_id[logical] for logical in sorted(by_logical_id)]
        return [{**card, "name": self._name_of(card)} for card in cards]

    def _card_of_second(self, npu: int) -> Values:
        physical = ctypes.c_uint()
        self._call("dcmiv2_get_chip_phy_id_by_dev_id", npu, ctypes.byref(physical))
        return {"npu": npu, "chip": 0, "physical": physical.value}

    def _chips_of_first(self, npu: int) -> dict[int, Values]:
        chips, other, logical, physical = (ctypes.c_int() for _ in range(4))
        self._call("dcmi_get_device_id_in_card", npu, *map(ctypes.byref, (chips, other, other)))
        found = {}
        for chip in range(chips.value):
            status = self._status("dcmi_get_device_logic_id", ctypes.byref(logical), npu, chip)
            if status in NO_SUCH_CHIP:  # a container may have one chip of two
                continue
            if status:
                raise _refusal(f"dcmi_get_device_logic_id of NPU {npu} chip {chip}", status)
            self._call("dcmi_get_device_phyid_from_logicid", logical, ctypes.byref(physical))
            found[logical.value] = {"npu": npu, "chip": chip, "physical": physical.value}
        return found

    def _name_of(self, card: Values) -> str:
        try:
            name = _text(self._get(card, "chip_info", LAYOUTS["dcmi_chip_info"])[1])
        except Refused:
            return ""  # a sick card is still listed
        return name if name.startswith("Ascend") else f"Ascend {name}"

    def readings_of(self, card: Values) -> list[str]:
        lacking = next((lacks for part, lacks in LACKING.items() if part in card["name"]), ())
        return [name for name in READINGS if name not in lacking]

    def identity(self, card: Values) -> Values:
        kind = PHYSICAL_DIE if self._is_second else VIRTUAL_DIE
        words = self._get(card, "die_v2", LAYOUTS["dcmi_die_id"], kind)
        return {"serial": "-".join(f"{word:08X}" for word in words)}

    def pcie(self, card: Values) -> Values:
        answer = ctypes.create_string_buffer(BUFFER_BYTES)
        function, ids = self._function_for(card, "pcie_info_v2")
        status = self._status(function, *ids, answer)
        if self._is_second and status == UNSUPPORTED:
            return {}  # some 950s reach the host over UB
        if status:
            raise _refusal(function, status)
        domain, bus, device, part = struct.unpack_from(LAYOUTS["dcmi_pcie_info_all"], answer)[4:]
        return {"pci": f"{domain:04x}:{bus:02x}:{device:02x}.{part:x}"}

    def health(self, card: Values) -> Values:
        (level,) = self._get(card, "health", "I")
        count, codes = ctypes.c_int(), (ctypes.c_uint * MOST_CODES)()
        try:
            self._ask(card, "errorcode_v2", ctypes.byref(count), codes, MOST_CODES)
        except Refused:
            if level == 0:  # an alarm stands without its codes
                raise
        texts = {f"{code:08X}": self._text_of(card, code) for code in codes[: count.value]}
        return {"health": level, "fault_codes": texts}

    def _text_of(self, card: Values, code: int) -> str:
        text = ctypes.create_string_buffer(TEXT_BYTES + 1)
        function, ids = self._function_for(card, "errorcode_string")
        self._status(function, *ids, ctypes.c_uint(code), text, TEXT_BYTES)
        return _text(text.raw)

    def temperature(self, card: Values) -> Values:
        return {"celsius": self._get(card, "temperature", "i")[0]}

    def clock(self, card: Values) -> Values:
        return {
            "megahertz": self._get(card, "frequency", "I", CURRENT_CLOCK)[0],
            "rated_megahertz": self._get(card, "frequency", "I", RATED_CLOCK)[0],
        }

    def throttling(self, card: Values) -> Values:
        (bits,) = self._module_info(card, WHY_SLOW, "Q")
        causes = {cause for bit, cause in THROTTLE_BITS.items() if bits >> bit & 1}
        return {"throttled_by": sorted(causes)}

    def power(self, card: Values) -> Values:
        return {"watts": self._get(card, "power_info", "i")[0] / 10}

    def processes(self, card: Values) -> Values:
        count, answer = ctypes.c_int(), ctypes.create_string_buffer(BUFFER_BYTES)
        self._ask(card, "resource_info", answer, ctypes.byref(count))
        entries = list(struct.iter_unpack(LAYOUTS["dcmi_proc_mem_info"], answer.raw))
        return {"processes": [pid for pid, _ in entries[: count.value]]}

    def firmware(self, card: Values) -> Values:
        (answer,) = self._get(card, "compatibility", "i")
        if answer not in (1, 2):
            raise Refused("the driver cannot tell whether it goes with the firmware")
        return {"firmware_matches": answer == 1}

    def links(self, card: Values) -> Values:
        status, _ = self._module_info(card, HCCS_STATUS, LAYOUTS["dcmi_hccs_statues"])
        bitmap, *states = self._module_info(card, HCCS_LANES, LAYOUTS["dcmi_hccs_lane_info"])
        counts = self._module_info(card, HCCS_ERRORS, LAYOUTS["dcmi_hccs_statistic_info"])
        ports = [port for port in range(len(states)) if bitmap >> port & 1]
        lanes = {
            str(port): LANES_OF_MODE[state >> 9 & 3]
            for port, state in zip(ports, states, strict=False)
            if state & 1
        }
        counters = {"link CRC errors": sum(counts[32:48]), "link retries": sum(counts[48:])}
        return {"links_well": status == 0, "link_lanes": lanes, "counters": counters}

    def ecc(self, card: Values) -> Values:
        memory = DDR if "310" in card["name"] else HBM
        answer = self._get(card, "ecc_info", LAYOUTS["dcmi_ecc_info"], memory)
        enabled, single, double, _, _, _, isolated = answer
        counters = {
            "corrected errors": single,
            "uncorrectable errors": double,
            "isolated pages": isolated,
        }
        return {"ecc_enabled": bool(enabled), "counters": counters}

    def ports(self, card: Values) -> Values:
        return {}  # hccn_tool tells

    def _module_info(self, card: Values, query: tuple[int, int], layout: str) -> tuple[Any, ...]:
        size = ctypes.c_uint(struct.calcsize(layout))
        answer = ctypes.create_string_buffer(BUFFER_BYTES)
        self._ask(card, "info", *query, answer, ctypes.byref(size))
        return struct.unpack_from(layout, answer)

    def _get(self, card: Values, name: str, layout: str, *choices: int) -> tuple[Any, ...]:
        answer = ctypes.create_string_buffer(BUFFER_BYTES)
        self._ask(card, name, *choices, answer)
        return struct.unpack_from(layout, answer)

    def _ask(self, card: Values, name: str, *arguments: object) -> None:
        function, ids = self._function_for(card, name)
        self._call(function, *ids, *arguments)

    def _function_for(self, card: Values, name: str) -> tuple[str, list[int]]:
        if self._is_second:
            return f"dcmiv2_get_device_{SECOND_NAMES.get(name, name)}", [card["npu"]]
        return f"dcmi_get_device_{name}", [card["npu"], card["chip"]]

    def _call(self, function: str, *arguments: object) -> None:
        if status := self._status(function, *arguments):
            raise _refusal(function, status)

    def _status(self, function: str, *arguments: object) -> int:
        if not hasattr(self._library, function):
            return UNSUPPORTED
        return int(getattr(self._library, function)(*arguments))


def _load(root: Path) -> ctypes.CDLL:
    folders = (ascend_folder(root, "driver") / "lib64/driver", root / "usr/local/dcmi")
    found = [str(folder / LIBRARY) for folder in folders if (folder / LIBRARY).exists()]
    try:
        return ctypes.CDLL(found[0] if found else LIBRARY)
    except OSError as error:
        raise Refused(f"{LIBRARY} cannot be loaded: {error}") from None


def _refusal(function: str, status: int) -> Refused:
    meaning = f" ({MEANINGS[status]})" if status in MEANINGS else ""
    return Refused(f"{function} returned {status}{meaning}")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
