"""The AMD GPUs that the kernel lists."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from accel_testkit.node.root import text_of


@dataclass(frozen=True)
class AmdGpu:
    target: int
    """The kernel writes gfx90a as 90010."""
    serial: str
    pci: str
    has_xgmi: bool
    render_file: str

    @property
    def name(self) -> str:
        return f"gfx{self.target // 10000}{self.target // 100 % 100:x}{self.target % 100:x}"


def rocm_home(root: Path) -> Path:
    return Path(os.environ.get("ROCM_PATH") or root / "opt/rocm")


def amd_gpus(root: Path) -> list[AmdGpu]:
    """In HIP's order. A container cannot read the properties of those that it was not given."""
    folders = root.glob("sys/class/kfd/kfd/topology/nodes/[0-9]*")
    gpus = []
    for folder in sorted(folders, key=lambda each: int(each.name)):
        pairs = re.findall(r"^(\w+) (\d+)$", text_of(folder / "properties"), re.MULTILINE)
        values = {name: int(value) for name, value in pairs}
        if values.get("gfx_target_version"):  # a CPU has 0
            gpus.append(_gpu_of(values))
    return gpus


def _gpu_of(values: dict[str, int]) -> AmdGpu:
    location, serial = values.get("location_id"), values.get("unique_id")
    pci = ""
    if location is not None:
        bus, device, function = location >> 8, location >> 3 & 0x1F, location & 7
        pci = f"{values.get('domain', 0):04x}:{bus:02x}:{device:02x}.{function}"
    minor = values.get("drm_render_minor")
    return AmdGpu(
        target=values["gfx_target_version"],
        serial=f"{serial:016x}" if serial else "",
        pci=pci,
        has_xgmi=bool(values.get("hive_id")),
        render_file=f"dev/dri/renderD{minor}" if minor else "",
    )
