"""The stack (torch, torch_npu) that lies under every session's environment."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import nox

from ci.hardware import sign_of
from ci.locks import exclusive
from ci.packages import ROOT

# torch_npu refuses a CUDA build of torch, and imports packages that it does not declare.
PINS = {
    "torch": ["torch==2.13.0+cpu", "numpy"],
    "torch-npu": ["torch-npu==2.13.0", "pyyaml", "expecttest", "setuptools"],
}
# On hardware, no other version of these may come before the node's own.
VENDOR_PACKAGES = ("torch", "torch-npu", "triton", "triton-ascend", "numpy", "mpi4py")
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
OWN_STACK = ROOT / ".nox" / "_stack"
_INSPECT = """
import json, site, sys
from importlib.metadata import distributions
folders = site.getsitepackages()
if site.ENABLE_USER_SITE:
    folders.insert(0, site.getusersitepackages())
found = {}
for name in sys.argv[1:]:
    for distribution in distributions(name=name):
        found.setdefault(name, distribution.version)
print(json.dumps([folders, found]))
"""


@dataclass(frozen=True)
class Stack:
    python: str
    site_folders: list[str]
    versions: dict[str, str] = field(default_factory=dict)


def user_pythons() -> list[str]:
    """Where a vendor's stack may live. nox itself may run from elsewhere, as under pipx."""
    if chosen := os.environ.get("ACCEL_PYTHON"):
        return [chosen]
    return [sys.executable, *filter(None, [shutil.which("python3")])]


def find_stack(session: nox.Session, needed: Collection[str]) -> Stack:
    """A stack that is already installed is only ever read."""
    if not needed:
        return Stack(user_pythons()[0], [])
    npu = sign_of("npu")
    if npu:
        needed = list(dict.fromkeys([*needed, "torch-npu"]))
    for python in user_pythons():
        if stack := _inspect(python, needed):
            session.log(f"Using the {' and '.join(needed)} installed for {python}")
            return stack
    if npu:
        session.error(
            f"This is an NPU node ({npu}), but {user_pythons()[0]} has no torch_npu and torch. "
            "Activate the environment that your jobs use, or set ACCEL_PYTHON to its python."
        )
    python = str(OWN_STACK / "bin" / "python")
    with exclusive(OWN_STACK):
        if not Path(python).exists():
            session.run_install(user_pythons()[0], "-m", "venv", "--clear", str(OWN_STACK))
        if not _inspect(python, needed):
            _install(session, python, [pin for name in needed for pin in PINS[name]])
        return _inspect(python, needed) or session.error(f"{OWN_STACK} is broken: delete it")


def _inspect(python: str, needed: Collection[str]) -> Stack | None:
    output = subprocess.check_output([python, "-c", _INSPECT, *needed, *VENDOR_PACKAGES])
    folders, versions = json.loads(output)
    return Stack(python, folders, versions) if set(needed) <= set(versions) else None


def _install(session: nox.Session, python: str, pins: list[str]) -> None:
    command = [python, "-m", "pip", "install", *pins]
    session.log(f"Installing {' '.join(pins)}, once for all sessions")
    # pip's own configuration comes first: it may name a mirror or a folder of wheels.
    if subprocess.run(command, capture_output=True).returncode:
        session.run_install(*command, "--extra-index-url", CPU_INDEX, silent=True)
