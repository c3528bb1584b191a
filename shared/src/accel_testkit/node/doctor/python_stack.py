"""Whether torch, torch_npu and Triton go together, and import."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping

from accel_testkit.node.doctor import inventory
from accel_testkit.node.doctor.findings import Finding
from accel_testkit.node.processes import describe_exit
from accel_testkit.stack import leading_version

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
IMPORT_SECONDS = 120


def torch_npu_findings(versions: Mapping[str, str]) -> Iterator[Finding]:
    if "torch_npu" not in versions:
        fix = "install the torch-npu release that goes with this CANN, or activate its environment"
        yield Finding("problem", f"torch_npu is not installed for {sys.executable}", fix)
        return
    yield from _torch_against_torch_npu(versions)
    if "triton" in versions and "triton-ascend" in versions and not inventory.triton_has_ascend():
        what = "triton has overwritten triton-ascend, whose files have the same names"
        yield Finding("problem", what, "install triton-ascend again, with --force-reinstall")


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


def _torch_against_torch_npu(versions: Mapping[str, str]) -> Iterator[Finding]:
    torch, torch_npu = (
        leading_version(versions.get("torch", "")),
        leading_version(versions["torch_npu"]),
    )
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
