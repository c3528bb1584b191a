"""Whether CANN is whole, is one installation, and goes with the chip and with torch_npu."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from accel_testkit.node.doctor import inventory
from accel_testkit.node.doctor.findings import Finding
from accel_testkit.node.doctor.pairings import PAIRINGS, canns_for
from accel_testkit.node.root import setting_in

KERNELS = "opp/built-in/op_impl/ai_core/tbe/kernel"
# By npu-smi's name of a chip: the folders that may hold its kernels, and the first CANN for it.
CHIP_NEEDS = {
    r"Ascend ?910B\d.*": (("ascend910b",), (7, 0)),
    r"Ascend910(_93.*)?": (("ascend910_93",), (8, 0)),
    r"Ascend ?310P.*": (("ascend310p",), (7, 0)),
    r"Ascend ?950.*": (("ascend950", "ascend910_95"), (9, 0)),
}


def cann_findings(
    versions: Mapping[str, str], root: Path, chips: Sequence[str]
) -> Iterator[Finding]:
    homes = inventory.cann_homes(root)
    if not homes or not os.path.isdir(homes[0]):
        what = f"ASCEND_HOME_PATH is {homes[0]}, which is no folder" if homes else "CANN is missing"
        yield Finding("problem", what, "install the CANN toolkit, and source its set_env.sh")
        return
    home, cann = homes[0], versions.get("cann", "")
    yield from _environment(home)
    yield from _operator_package(home, cann)
    if not cann:
        fix = "install the CANN toolkit again"
        yield Finding("note", f"{home} does not say its version, so no pairing was checked", fix)
    elif "torch_npu" in versions:
        yield from _against_torch_npu(cann, versions["torch_npu"])
    for chip in dict.fromkeys(chips):
        yield from _against_chip(home, cann, chip)


def _environment(home: Path) -> Iterator[Finding]:
    scripts = [folder / "set_env.sh" for folder in (home, home.parent)]
    script = next(filter(os.path.exists, scripts), scripts[0])
    lacking = [name for name in ("ASCEND_HOME_PATH", "ASCEND_OPP_PATH") if not os.environ.get(name)]
    runtime = inventory.first_on_library_path("libascendcl.so")
    if not runtime:
        lacking.append("libascendcl.so on LD_LIBRARY_PATH")
    if lacking or not runtime:
        what = f"CANN's environment is not sourced: it lacks {', '.join(lacking)}"
        yield Finding("problem", what, f"source {script}")
        return
    operators = Path(os.environ["ASCEND_OPP_PATH"])
    fix = f"start a fresh shell, and source only {script}"
    if not operators.is_dir():
        yield Finding("problem", f"ASCEND_OPP_PATH is {operators}, which is no folder", fix)
    for used, own in ((runtime, home / "lib64/libascendcl.so"), (operators, home / "opp")):
        if used.exists() and own.exists() and not used.samefile(own):
            yield Finding("problem", f"the environment has {used} in place of {own}", fix)


def _operator_package(home: Path, cann: str) -> Iterator[Finding]:
    fix = "install this CANN's ops package (kernels, before 8.5) for this chip"
    if not any(any(home.glob(pattern)) for pattern in ("lib64/libopapi*.so", KERNELS)):
        yield Finding("problem", f"{home} has no operator package", fix)
    for file in sorted(home.glob("*-linux/ascend_ops_install.info"))[:1]:
        version = setting_in(file, "version")
        if cann and version and _series(version) != _series(cann):
            yield Finding("problem", f"CANN is {cann}, but its ops package is {version}", fix)


def _against_chip(home: Path, cann: str, chip: str) -> Iterator[Finding]:
    for pattern, (folders, first_cann) in CHIP_NEEDS.items():
        if not re.fullmatch(pattern, chip):
            continue
        if () < _series(cann) < first_cann:
            wanted = ".".join(map(str, first_cann))
            what = f"CANN {cann} is older than the {chip}"
            yield Finding("problem", what, f"install CANN {wanted} or later")
        installed = sorted(folder.name for folder in home.glob(f"{KERNELS}/ascend*"))
        if installed and not set(installed) & set(folders):
            what = f"CANN's ops package is for {', '.join(installed)}, but the chip is {chip}"
            yield Finding("problem", what, f"install the ops package for {folders[0]}")


def _against_torch_npu(cann: str, torch_npu: str) -> Iterator[Finding]:
    release, paired = torch_npu.partition("+")[0], canns_for(torch_npu)
    if not paired:
        yield Finding(
            "note",
            f"torch_npu {release} is not in the published table, so CANN {cann} was not checked",
            "look the pair up in COMPATIBILITY.en.md of github.com/Ascend/pytorch",
        )
    elif _series(cann) not in map(_series, paired):
        others = (
            f", or torch-npu {' or '.join(PAIRINGS[cann].split()[:4])}" if cann in PAIRINGS else ""
        )
        what = f"torch_npu {release} is published for CANN {paired[0]}, but CANN is {cann}"
        # The vendor's own images pair releases that its table does not.
        severity = "problem" if () < _series(cann) < _series(paired[-1]) else "note"
        yield Finding(severity, what, f"install CANN {paired[0]}{others}")


def _series(version: str) -> tuple[int, ...]:
    """Its first two numbers, or nothing."""
    found = re.match(r"(\d+)\.(\d+)", version)
    return tuple(map(int, found.groups())) if found else ()
