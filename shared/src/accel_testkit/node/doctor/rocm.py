"""Whether ROCm is there, and can reach the GPUs that the kernel lists."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from accel_testkit.node.amd_topology import AmdGpu, rocm_home
from accel_testkit.node.doctor import inventory
from accel_testkit.node.doctor.ascend_cards import unopenable
from accel_testkit.node.doctor.findings import Finding


def rocm_findings(
    versions: Mapping[str, str], root: Path, gpus: Sequence[AmdGpu]
) -> Iterator[Finding]:
    if "rocm" not in versions:
        what = f"no ROCm installation is at {rocm_home(root)}"
        yield Finding("problem", what, "install ROCm, or point ROCM_PATH at it")
    if not (root / "dev/kfd").exists():
        fix = "load the amdgpu driver; in a container, pass the devices in"
        yield Finding("problem", "there is no /dev/kfd", fix)
        return
    yield from unopenable([root / "dev/kfd"])
    if not gpus:
        fix = "look for amdgpu's errors in dmesg; in a container, pass /dev/dri in"
        yield Finding("problem", "there is a /dev/kfd, but the kernel lists no GPU", fix)
        return
    files = [root / gpu.render_file for gpu in gpus if gpu.render_file]
    if files and not any(file.exists() for file in files):
        what = "no GPU has its file in /dev/dri"
        yield Finding("problem", what, "start the container with --device /dev/dri")
    yield from unopenable([file for file in files if file.exists()])
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        words = os.environ.get(name, "").split(",")
        if any(word.isdecimal() and int(word) >= len(gpus) for word in words):
            what = f"{name} is {os.environ[name]!r}, and the cards here are 0 to {len(gpus) - 1}"
            yield Finding("problem", what, "list cards of that range, or unset it")
    if override := os.environ.get("HSA_OVERRIDE_GFX_VERSION"):
        what = f"HSA_OVERRIDE_GFX_VERSION makes the {gpus[0].name} run code for {override}"
        yield Finding("note", what, "unset it, unless jobs run with it too")
    if "torch" in versions and inventory.torch_accelerator() != "ROCm":
        what = f"torch {versions['torch']} is not built for ROCm, so it cannot test the cards"
        yield Finding("note", what, "install torch's ROCm build")
