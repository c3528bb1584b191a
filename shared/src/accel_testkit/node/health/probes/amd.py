"""AMD cards, through amdsmi."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from accel_testkit.node.amd_topology import amd_gpus, rocm_home
from accel_testkit.node.health.probes import Refused, Values
from accel_testkit.node.health.readings import READINGS

NOT_AVAILABLE = "N/A"
THROTTLE_KEYS = {
    "active_prochot_thrm": "heat",
    "active_socket_thrm": "heat",
    "active_vr_thrm": "heat",
    "active_hbm_thrm": "heat",
    "active_ppt_pwr": "power cap",
}
# amdsmi has no such readings. Earlier chips than gfx942 do not say why they are throttled.
LACKING = ("health", "firmware", "ports")
FIRST_TO_REPORT_THROTTLING = 90402


class AmdSmi:
    is_simulated = False

    def __init__(self, root: Path) -> None:
        self._gpus = amd_gpus(root)
        sys.path.append(os.fspath(rocm_home(root) / "share/amd_smi"))  # ROCm's own copy
        try:
            self._library = import_module("amdsmi")
        except Exception as error:  # a KeyError, if it finds no libamd_smi.so
            raise Refused(f"amdsmi cannot be imported: {error!r}") from None
        self._call("init")
        handles = self._call("get_processor_handles")
        self._handles = {self._call("get_gpu_device_bdf", each).lower(): each for each in handles}

    def list_cards(self) -> list[Values]:
        """In the kernel's order, which is HIP's. amdsmi has another."""
        return [
            {"npu": index, "chip": 0, "physical": index, "name": gpu.name, "pci": gpu.pci}
            for index, gpu in enumerate(self._gpus)
        ]

    def readings_of(self, card: Values) -> list[str]:
        gpu = self._gpus[card["card"]]
        lacking = list(LACKING)
        if not FIRST_TO_REPORT_THROTTLING <= gpu.target < 100000:
            lacking.append("throttling")
        if not gpu.has_xgmi:
            lacking.append("links")
        return [name for name in READINGS if name not in lacking]

    def identity(self, card: Values) -> Values:
        return {"serial": self._gpus[card["card"]].serial}

    def pcie(self, card: Values) -> Values:
        # sysfs shows the link to a switch inside the card, and amdsmi that to the host.
        info = self._ask(card, "get_pcie_info")
        return {
            "pcie_lanes": _number(info["pcie_metric"], "pcie_width"),
            "pcie_full_lanes": _number(info["pcie_static"], "max_pcie_width"),
        }

    def temperature(self, card: Values) -> Values:
        sensor = self._library.AmdSmiTemperatureType.HOTSPOT
        metric = self._library.AmdSmiTemperatureMetric.CURRENT
        return {"celsius": self._ask(card, "get_temp_metric", sensor, metric)}

    def clock(self, card: Values) -> Values:
        info = self._ask(card, "get_clock_info", self._library.AmdSmiClkType.GFX)
        return {"megahertz": _number(info, "clk"), "rated_megahertz": _number(info, "max_clk")}

    def throttling(self, card: Values) -> Values:
        status = self._ask(card, "get_violation_status")
        known = [key for key in THROTTLE_KEYS if status.get(key, NOT_AVAILABLE) != NOT_AVAILABLE]
        if not known:
            raise Refused("amdsmi gives no causes of throttling")
        return {"throttled_by": sorted({THROTTLE_KEYS[key] for key in known if status[key]})}

    def power(self, card: Values) -> Values:
        info = self._ask(card, "get_power_info")
        return {"watts": _number(info, "current_socket_power", "average_socket_power")}

    def processes(self, card: Values) -> Values:
        # It also lists the processes of other cards, with no memory on this one.
        listed = self._ask(card, "get_gpu_process_list")
        return {"processes": [each["pid"] for each in listed if each["memory_usage"]["vram_mem"]]}

    def links(self, card: Values) -> Values:
        return {"links_well": self._ask(card, "gpu_xgmi_error_status") == 0}

    def ecc(self, card: Values) -> Values:
        counts = self._ask(card, "get_gpu_total_ecc_count")
        counters = {
            "corrected errors": _number(counts, "correctable_count"),
            "uncorrectable errors": _number(counts, "uncorrectable_count"),
            "isolated pages": len(self._ask(card, "get_gpu_bad_page_info")),
        }
        return {"counters": counters}

    def _ask(self, card: Values, name: str, *arguments: object) -> Any:
        if card["pci"] not in self._handles:
            raise Refused(f"amdsmi does not list {card['pci']}")
        return self._call(name, self._handles[card["pci"]], *arguments)

    def _call(self, name: str, *arguments: object) -> Any:
        if not hasattr(self._library, f"amdsmi_{name}"):
            raise Refused(f"this amdsmi has no amdsmi_{name}")
        try:
            return getattr(self._library, f"amdsmi_{name}")(*arguments)
        except self._library.AmdSmiException as error:
            raise Refused(f"amdsmi_{name} failed: {' '.join(str(error).split())}") from None


def _number(answer: dict[str, Any], *keys: str) -> int:
    for key in keys:
        if isinstance(value := answer.get(key), int):
            return value
    raise Refused(f"amdsmi gives no {keys[0]}")
