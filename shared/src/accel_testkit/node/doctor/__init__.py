"""What is installed on this node, and what is known to be wrong with it. Never imports torch."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accel_testkit.node.devices import hardware_sign, surrounding_simulator
from accel_testkit.node.doctor import inventory
from accel_testkit.node.doctor.findings import (
    Finding,
    ascend_findings,
    import_findings,
    rocm_findings,
)
from accel_testkit.results import CardAddress

__all__ = ["Diagnosis", "examine"]


@dataclass
class Diagnosis:
    node: str
    system: str
    chip: str
    compiler: str
    versions: dict[str, str]
    variables: dict[str, str]
    findings: list[Finding]
    cards: list[CardAddress] = field(default_factory=list)


def examine(
    device: str | None = None, packages: Sequence[str] = (), root: Path = Path("/")
) -> Diagnosis:
    """For a run on `device`, quickly and only what bears on it. With none, all there is."""
    simulated = device == "sim" or (device is None and surrounding_simulator() is not None)
    wanted = {device} if device else {kind for kind in ("npu", "rocm") if hardware_sign(kind, root)}
    if simulated or not device:
        packages = ["acl-sim", *packages]
    versions = inventory.package_versions(packages)
    chips: list[str] = []
    findings: list[Finding] = []
    cards: list[CardAddress] = []
    if "npu" in wanted and not simulated:
        versions |= inventory.ascend_versions(root)
        rows = inventory.ascend_chip_rows()
        chips += [row.name for row in rows]
        cards = inventory.card_addresses(rows)
    if "rocm" in wanted:
        versions |= inventory.rocm_versions(root)
        chips += inventory.amd_chips(root)
        findings += rocm_findings(versions, root)
    on_npu = "npu" in wanted and not simulated
    if on_npu or simulated or (device is None and "torch_npu" in versions):
        findings += ascend_findings(versions, root, on_npu)
    if device is None and "torch" in versions:
        findings += import_findings(versions, has_runtime=on_npu or simulated)
    return Diagnosis(
        node=platform.node(),
        system=platform.platform(),
        chip="simulated" if simulated else inventory.describe_chips(chips),
        compiler=inventory.compiler(),
        versions=versions,
        variables={name: os.environ[name] for name in inventory.VARIABLES if name in os.environ},
        findings=findings,
        cards=cards,
    )
