"""The stack (torch, torch_npu) that lies under every session's environment."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import nox

from ci.locks import exclusive
from ci.packages import ROOT

# torch_npu refuses a CUDA build of torch, and imports packages that it does not declare.
PINS = {
    "torch": ["torch==2.13.0+cpu", "numpy"],
    "torch-npu": ["torch-npu==2.13.0", "pyyaml", "expecttest", "setuptools"],
}
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
OWN_STACK = ROOT / ".nox" / "_stack"
_INSPECT = """
import json, site, sys
from importlib.metadata import distributions
folders = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
found = [name for name in sys.argv[1:] if any(distributions(name=name))]
print(json.dumps([folders, found]))
"""


@dataclass(frozen=True)
class Stack:
    python: str
    site_folders: list[str]


def user_pythons() -> list[str]:
    """Where a vendor's stack may live. nox itself may run from elsewhere, as under pipx."""
    if chosen := os.environ.get("ACCEL_PYTHON"):
        return [chosen]
    return [sys.executable, *filter(None, [shutil.which("python3")])]


def find_stack(session: nox.Session, needed: Collection[str]) -> Stack:
    """A stack that is already installed is only ever read."""
    if not needed:
        return Stack(user_pythons()[0], [])
    for python in user_pythons():
        if stack := _inspect(python, needed):
            session.log(f"Using the {' and '.join(needed)} installed for {python}")
            return stack
    python = str(OWN_STACK / "bin" / "python")
    with exclusive(OWN_STACK):
        if not Path(python).exists():
            session.run_install(user_pythons()[0], "-m", "venv", "--clear", str(OWN_STACK))
        if not _inspect(python, needed):
            _install(session, python, [pin for name in needed for pin in PINS[name]])
        return _inspect(python, needed) or session.error(f"{OWN_STACK} is broken: delete it")


def _inspect(python: str, needed: Collection[str]) -> Stack | None:
    folders, found = json.loads(subprocess.check_output([python, "-c", _INSPECT, *needed]))
    return Stack(python, folders) if len(found) == len(needed) else None


def _install(session: nox.Session, python: str, pins: list[str]) -> None:
    command = [python, "-m", "pip", "install", *pins]
    session.log(f"Installing {' '.join(pins)}, once for all sessions")
    # pip's own configuration comes first: it may name a mirror or a folder of wheels.
    if subprocess.run(command, capture_output=True).returncode:
        session.run_install(*command, "--extra-index-url", CPU_INDEX, silent=True)
