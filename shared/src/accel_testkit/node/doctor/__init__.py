"""What is installed on this node, and what is known to be wrong with it. Never imports torch."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accel_testkit.node.amd_topology import amd_gpus
from accel_testkit.node.devices import hardware_sign, surrounding_simulator
from accel_testkit.node.doctor import inventory
from accel_testkit.node.doctor.ascend_cards import AscendCards
from accel_testkit.node.doctor.cann import cann_findings
from accel_testkit.node.doctor.findings import Finding
from accel_testkit.node.doctor.python_stack import import_findings, torch_npu_findings
from accel_testkit.node.doctor.rocm import rocm_findings
from accel_testkit.node.names import node_name
from accel_testkit.node.root import ToolFailed, node_root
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
    """Every chip that the driver lists, in its order, whichever are made visible."""


def examine(
    device: str | None = None, packages: Sequence[str] = (), root: Path | None = None
) -> Diagnosis:
    """For a run on `device`, quickly and only what bears on it. With none, all there is."""
    root = root or node_root()
    wanted = {device} if device else {kind for kind in ("npu", "rocm") if hardware_sign(kind, root)}
    # A simulated node is read as a real one. A suite that brings its own simulator has none yet.
    on_npu = "npu" in wanted or (device == "sim" and surrounding_simulator() is not None)
    if device in (None, "sim"):
        packages = ["acl-sim", *packages]
    versions = inventory.package_versions(packages)
    chips: list[str] = []
    findings: list[Finding] = []
    cards: list[CardAddress] = []
    if on_npu or device == "sim" or (device is None and "torch_npu" in versions):
        findings += torch_npu_findings(versions)
    if on_npu:
        versions |= inventory.ascend_versions(root)
        ascend = AscendCards(root)
        chips, cards = ascend.names, ascend.addresses
        findings += cann_findings(versions, root, chips)
        findings += ascend.findings(versions.get("driver", ""))
    if "rocm" in wanted:
        versions |= inventory.rocm_versions(root)
        gpus = amd_gpus(root)
        chips += [gpu.name for gpu in gpus]
        cards = cards or [
            CardAddress(index, index, 0, gpu.serial, gpu.pci) for index, gpu in enumerate(gpus)
        ]
        findings += rocm_findings(versions, root, gpus)
    if device is None and "torch" in versions:
        findings += import_findings(versions, has_runtime=on_npu)
    try:
        compiler = inventory.compiler()
    except ToolFailed as failure:
        compiler = ""
        findings.append(Finding("problem", str(failure), "repair the C++ compiler, or CXX"))
    return Diagnosis(
        node=node_name(),
        system=platform.platform(),
        chip=inventory.describe_chips(chips) or ("simulated" if device == "sim" else ""),
        compiler=compiler,
        versions=versions,
        variables=inventory.recorded_variables(),
        findings=findings,
        cards=cards,
    )
