"""The Ascend chips that the driver lists, and whether the driver, its tools and files agree."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from accel_testkit.node.doctor import inventory, npu_smi
from accel_testkit.node.doctor.findings import Finding
from accel_testkit.node.health.fault_codes import read_fault_codes
from accel_testkit.node.health.reader import read_cards
from accel_testkit.node.health.readings import NodeReading
from accel_testkit.node.health.rules import alarm_findings
from accel_testkit.node.root import (
    ToolFailed,
    ascend_device_files,
    ascend_folder,
    openable,
    output_of,
)
from accel_testkit.results import CardAddress
from accel_testkit.text import counted

DRIVER_LIBRARY = "libascend_hal.so"
VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"


class AscendCards:
    """npu-smi and DCMI are both asked. Either is enough to list the chips."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._failure = self._tool_version = ""
        self._chips: list[npu_smi.Chip] = []
        self._states: dict[tuple[int, int], npu_smi.State] = {}
        self._has_tool = bool(shutil.which("npu-smi"))
        with ThreadPoolExecutor(1) as pool:
            readings = ("identity", "pcie", "health")
            seconds = inventory.TOOL_SECONDS
            reading = pool.submit(read_cards, "npu", root=root, readings=readings, seconds=seconds)
            if self._has_tool:
                self._ask_tool()
            self._dcmi: NodeReading = reading.result()
        self._by_ids = {(card.npu, card.chip): card for card in self._dcmi.cards}
        if not self._chips:
            self._chips = [
                npu_smi.Chip(each.npu, each.chip, each.name) for each in self._dcmi.cards
            ]

    def _ask_tool(self) -> None:
        try:
            mapping = output_of(["npu-smi", "info", "-m"], inventory.TOOL_SECONDS)
            self._chips = npu_smi.chips_in(mapping)
            table = output_of(["npu-smi", "info"], inventory.TOOL_SECONDS)
            self._states, self._tool_version = npu_smi.states_in(table), npu_smi.version_in(table)
        except ToolFailed as failure:
            self._failure = str(failure)

    @property
    def names(self) -> list[str]:
        return [chip.name for chip in self._chips]

    @property
    def addresses(self) -> list[CardAddress]:
        addresses = []
        for index, chip in enumerate(self._chips):
            read, state = self._by_ids.get(chip[:2]), self._states.get(chip[:2])
            serial, pci = (read.serial, read.pci) if read else ("", state.pci if state else "")
            addresses.append(CardAddress(index, chip.npu, chip.chip, serial, pci))
        return addresses

    def findings(self, driver: str) -> Iterator[Finding]:
        files = ascend_device_files(self._root)
        if not files:
            fix = "load the Ascend driver; in a container, pass the devices in"
            yield Finding("problem", "there is no /dev/davinciN", fix)
            return
        yield from unopenable(files)
        yield from _container_needs(self._root)
        yield from self._tool_findings(driver)
        yield from self._count_findings(files)
        yield from self._health_findings()
        yield from _visibility(len(self._chips) or len(files))

    def _tool_findings(self, driver: str) -> Iterator[Finding]:
        if self._failure:
            fix = "see whether another container holds the cards; if none does, reset them"
            yield Finding("problem", self._failure, fix)
        elif not self._chips:
            what = f"there is no npu-smi, and DCMI lists no chip: {self._dcmi.failure}".rstrip(": ")
            fix = "mount /usr/local/bin/npu-smi and /usr/local/dcmi, or install the driver"
            yield Finding("problem", what, fix)
        if driver and self._tool_version and _numbers(driver) != _numbers(self._tool_version):
            what = f"npu-smi is {self._tool_version}, but the driver is {driver}"
            yield Finding("problem", what, "mount the host's npu-smi, or install the driver again")

    def _count_findings(self, files: list[Path]) -> Iterator[Finding]:
        if not self._chips:
            return
        listed = f"the driver lists {counted(len(self._chips), 'chip')}"
        fix = "reset the node; in a container, pass in each card's device file"
        if len(self._chips) not in (len(files), len(openable(files))):
            yield Finding("problem", f"{listed} for {counted(len(files), 'device file')}", fix)
        elif self._dcmi.cards and len(self._dcmi.cards) != len(self._chips):
            yield Finding("problem", f"{listed}, and DCMI {len(self._dcmi.cards)}", fix)
        if len(set(filter(None, self.names))) > 1:
            what = f"the chips are not alike: {inventory.describe_chips(self.names)}"
            yield Finding("problem", what, "give a node cards of one model")

    def _health_findings(self) -> Iterator[Finding]:
        codes = read_fault_codes()
        for index, chip in enumerate(self._chips):
            name = f"card {index} (NPU {chip.npu} chip {chip.chip})"
            read, state = self._by_ids.get(chip[:2]), self._states.get(chip[:2])
            if read and (read.health or read.fault_codes):  # its codes may be harmless
                for each in alarm_findings(read, codes):
                    yield Finding("problem", f"{name}: {each.evidence}", each.action, index)
            elif self._has_tool and not self._failure and (not state or state.health != "OK"):
                what = f"{name}: its health is {state.health if state else 'not shown'} in npu-smi"
                query = f"npu-smi info -t health -i {chip.npu} -c {chip.chip}"
                yield Finding("problem", what, f"see `{query}`, and reset the card", index)


def unopenable(files: list[Path]) -> Iterator[Finding]:
    if closed := [file for file in files if not openable([file])]:
        fix = f"add this user to the group that owns {closed[0]}, and log in again"
        severity = "problem" if closed == files else "note"
        yield Finding(severity, f"this user may not open {', '.join(map(str, closed))}", fix)


def _container_needs(root: Path) -> Iterator[Finding]:
    """What a container gets only if it is passed in."""
    if not (root / "dev/davinci_manager").exists():
        what = "there is no /dev/davinci_manager"
        yield Finding("problem", what, "start the container with --device /dev/davinci_manager")
    # Not every chip's driver has these two.
    for name in ("dev/devmm_svm", "dev/hisi_hdc"):
        if not (root / name).exists():
            fix = f"if the host has it, start the container with --device /{name}"
            yield Finding("note", f"there is no /{name}", fix)
    library = inventory.first_on_library_path(DRIVER_LIBRARY)
    if library and {"devlib", "stub"} & set(library.parent.parts[-3:]):
        what = f"{library} is a stub for linking, and hides the driver's own"
        yield Finding("problem", what, f"take {library.parent} off LD_LIBRARY_PATH")
    elif not library and not _is_driver_library_installed(root):
        fix = "mount /usr/local/Ascend/driver/lib64, and put its driver folder on LD_LIBRARY_PATH"
        yield Finding("problem", f"the driver's {DRIVER_LIBRARY} is not found", fix)


def _is_driver_library_installed(root: Path) -> bool:
    folders = (ascend_folder(root, "driver") / "lib64/driver", root / "usr/lib64", root / "usr/lib")
    if any(os.path.exists(folder / DRIVER_LIBRARY) for folder in folders):
        return True
    with suppress(ToolFailed):
        return DRIVER_LIBRARY in output_of(["/sbin/ldconfig", "-p"], inventory.TOOL_SECONDS)
    return False


def _visibility(count: int) -> Iterator[Finding]:
    """The runtime stops at the first entry that is no card, and refuses a list that descends."""
    value = os.environ.get(VISIBLE)
    if value is None:
        return
    words = value.removesuffix(",").split(",")
    numbers = [int(word) for word in words if re.fullmatch(r"[0-9]{1,4}", word)]
    if len(numbers) < len(words) or numbers != sorted(set(numbers)) or numbers[-1] >= count:
        what = f"{VISIBLE} is {value!r}, and the cards here are 0 to {count - 1}"
        yield Finding("problem", what, "list cards of that range in rising order, or unset it")


def _numbers(version: str) -> list[str]:
    return version.split(".")[:2]
