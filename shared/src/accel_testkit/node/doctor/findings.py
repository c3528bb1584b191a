"""Known mismatches, each with its fix."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from accel_testkit.node.doctor import inventory
from accel_testkit.node.processes import describe_exit

# The torch_npu releases that go with each CANN, from COMPATIBILITY.en.md of
# github.com/Ascend/pytorch; the release candidates are from the README of the 2.13.0 wheel.
PAIRINGS = {
    "9.1.0": "2.12.0 2.11.0 2.10.0.post4 2.9.0.post6 2.7.1.post8",
    "9.0.0": "2.10.0.post2 2.9.0.post2 2.8.0.post4 2.7.1.post4",
    "8.5.0": "2.12.0rc1 2.11.0rc1 2.10.0rc2 2.9.0 2.8.0.post2 2.7.1.post2 2.6.0.post5",
    "8.3.RC1": "2.8.0 2.7.1 2.6.0.post3 2.1.0.post17",
    "8.2.RC1": "2.6.0 2.5.1.post1 2.1.0.post13",
    "8.1.RC1": "2.5.1 2.4.0.post4 2.3.1.post6 2.1.0.post12",
    "8.0.0": "2.4.0.post2 2.3.1.post4 2.1.0.post10",
}
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
IMPORT_SECONDS = 120


@dataclass(frozen=True)
class Finding:
    severity: str
    """A "problem" is known to be wrong; a "note" is only worth knowing."""
    what: str
    mend: str
    """The fix, under the name that stored results use."""

    @property
    def fix(self) -> str:
        return self.mend


def ascend_findings(versions: Mapping[str, str], root: Path, on_npu: bool) -> Iterator[Finding]:
    if "torch_npu" in versions:
        yield from _torch_against_torch_npu(versions)
    else:
        fix = "install the torch-npu release that goes with this CANN, or activate its environment"
        yield Finding("problem", f"torch_npu is not installed for {sys.executable}", fix)
    if not on_npu:
        return
    yield from _cann_environment(root)
    if "torch_npu" in versions and "cann" in versions:
        yield from _cann_against_torch_npu(versions["cann"], versions["torch_npu"])
    yield from _operator_package(root)
    cards = sorted(root.glob("dev/davinci[0-9]*"))
    yield from _device_files(cards, "/dev/davinciN", "Ascend")
    if cards:
        yield from _container_needs(root)


def rocm_findings(versions: Mapping[str, str], root: Path) -> Iterator[Finding]:
    if "rocm" not in versions:
        what = f"no ROCm installation is at {inventory.rocm_home(root)}"
        yield Finding("problem", what, "install ROCm, or point ROCM_PATH at it")
    yield from _device_files(list(root.glob("dev/kfd")), "/dev/kfd", "amdgpu")


def import_findings(versions: Mapping[str, str], has_runtime: bool) -> Iterator[Finding]:
    environment = dict(os.environ)
    if "torch_npu" in versions and not has_runtime:
        if environment.get("TORCH_DEVICE_BACKEND_AUTOLOAD") != "0":
            yield Finding(
                "note",
                "torch_npu is installed and CANN is not, so a plain `import torch` fails",
                "run under `acl-sim run --`, or set TORCH_DEVICE_BACKEND_AUTOLOAD=0; "
                "the suite commands do this themselves",
            )
        environment["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    modules = "torch, torch_npu" if has_runtime and "torch_npu" in versions else "torch"
    if cause := _import_error(modules, environment):
        fix = "fix the problems above first; if there are none, install torch again"
        yield Finding("problem", f"`import {modules}` fails: {cause}", fix)


def _import_error(modules: str, environment: Mapping[str, str]) -> str:
    code = f"import sys; sys.path[:] = filter(None, sys.path); import {modules}"
    try:
        process = subprocess.run(
            [sys.executable, "-c", code],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=IMPORT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it did not finish within {IMPORT_SECONDS} s"
    if process.returncode == 0:
        return ""
    # The first exception is the cause: torch wraps it in one about loading an extension.
    lines = process.stderr.splitlines()
    causes = [line for line in lines if line.partition(":")[0].endswith(("Error", "Exception"))]
    return causes[0] if causes else f"Python {describe_exit(process.returncode)}"


def _parse(version: str) -> Version | None:
    try:
        return Version(version)
    except InvalidVersion:
        return None


def _torch_against_torch_npu(versions: Mapping[str, str]) -> Iterator[Finding]:
    torch, torch_npu = _parse(versions.get("torch", "")), _parse(versions["torch_npu"])
    wanted = torch_npu.base_version if torch_npu else "VERSION"
    fix = f"pip install --force-reinstall torch=={wanted} --index-url {CPU_INDEX}"
    if "torch" not in versions:
        yield Finding("problem", "torch is not installed", fix)
    elif torch and torch_npu and torch.release != torch_npu.release:
        what = f"torch_npu {torch_npu} is built for torch {wanted}, but torch is {torch}"
        yield Finding("problem", what, fix)
    if accelerator := inventory.torch_accelerator():
        what = f"torch is a {accelerator} build, and torch_npu refuses a second accelerator"
        yield Finding("problem", what, fix)


def _cann_against_torch_npu(cann: str, torch_npu: str) -> Iterator[Finding]:
    release = torch_npu.partition("+")[0]
    paired = [each for each, releases in PAIRINGS.items() if release in releases.split()]
    if not paired:
        yield Finding(
            "note",
            f"torch_npu {release} is not in the published table, so CANN {cann} was not checked",
            "look the pair up in COMPATIBILITY.en.md of github.com/Ascend/pytorch",
        )
    elif cann.split(".")[:2] != paired[0].split(".")[:2]:
        others = f", or torch-npu {' or '.join(PAIRINGS[cann].split())}" if cann in PAIRINGS else ""
        what = f"torch_npu {release} is published for CANN {paired[0]}, but CANN is {cann}"
        # The vendor's own images pair releases that its table does not.
        severity = "problem" if _is_older(cann, paired[0]) else "note"
        yield Finding(severity, what, f"install CANN {paired[0]}{others}")


def _is_older(cann: str, other: str) -> bool:
    mine, theirs = (_parse(".".join(each.split(".")[:2])) for each in (cann, other))
    return mine is not None and theirs is not None and mine < theirs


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
    if not inventory.has_driver_library(root):
        fix = "mount /usr/local/Ascend/driver/lib64, and put its driver folder on LD_LIBRARY_PATH"
        yield Finding("problem", f"the driver's {inventory.DRIVER_LIBRARY} is not found", fix)


def _operator_package(root: Path) -> Iterator[Finding]:
    homes = inventory.cann_homes(root)
    if not homes or not homes[0].is_dir():
        return
    patterns = ("lib64/libopapi*.so", "opp/built-in/op_impl/ai_core/tbe/kernel")
    if not any(any(homes[0].glob(pattern)) for pattern in patterns):
        fix = "install CANN's ops package (kernels, before 8.5) for this chip"
        yield Finding("problem", f"{homes[0]} has no operator package", fix)


def _cann_environment(root: Path) -> Iterator[Finding]:
    homes = inventory.cann_homes(root)
    if not homes or not os.path.isdir(homes[0]):
        what = f"ASCEND_HOME_PATH is {homes[0]}, which is no folder" if homes else "CANN is missing"
        yield Finding("problem", what, "install the CANN toolkit, and source its set_env.sh")
        return
    lacking = [name for name in ("ASCEND_HOME_PATH", "ASCEND_OPP_PATH") if not os.environ.get(name)]
    libraries = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if not any(os.path.exists(f"{folder}/libascendcl.so") for folder in libraries):
        lacking.append("libascendcl.so on LD_LIBRARY_PATH")
    if lacking:
        scripts = [folder / "set_env.sh" for folder in (homes[0], homes[0].parent)]
        script = next(filter(os.path.exists, scripts), scripts[0])
        what = f"CANN's environment is not sourced: it lacks {', '.join(lacking)}"
        yield Finding("problem", what, f"source {script}")


def _device_files(files: list[Path], name: str, driver: str) -> Iterator[Finding]:
    if not files:
        fix = f"load the {driver} driver; in a container, pass the devices in"
        yield Finding("problem", f"there is no {name}", fix)
    elif not any(os.access(file, os.R_OK | os.W_OK) for file in files):
        fix = f"add this user to the group that owns {files[0]}, and log in again"
        yield Finding("problem", f"this user may not open {name}", fix)
