"""Whether this machine is meant to have an accelerator, by the signs that the testkit goes by."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

# A copy of the testkit's, which is not installed yet when these are needed. A test compares them.
FILES = {
    "npu": ("/dev/davinci*", "/usr/local/Ascend", "/etc/ascend_install.info"),
    "rocm": ("/dev/kfd", "/opt/rocm"),
}
VARIABLES = {
    "npu": (
        "ASCEND_HOME_PATH",
        "ASCEND_TOOLKIT_HOME",
        "ASCEND_OPP_PATH",
        "ASCEND_VISIBLE_DEVICES",
        "ASCEND_RT_VISIBLE_DEVICES",
    ),
    "rocm": ("ROCM_PATH", "HIP_PATH", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
}


def sign_of(hardware: str) -> str | None:
    if hardware == "npu" and os.environ.get("ACL_SIM_HOME"):
        return None  # the simulator sets CANN's variables
    files = [path for each in FILES[hardware] for path in Path("/").glob(each.lstrip("/"))]
    signs = [f"{path} exists" for path in files]
    signs += [f"{name} is set" for name in VARIABLES[hardware] if os.environ.get(name)]
    return signs[0] if signs else None


def requested_device(arguments: Sequence[str]) -> str:
    """The `--device` among a suite's arguments."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--device", nargs="?", const="auto", default="auto")
    parser.add_argument("--rehearse", action="store_const", const="sim", dest="device")
    return str(parser.parse_known_args(arguments)[0].device)


def hardware_in_use(device: str) -> list[str]:
    """What a run with this `--device` takes."""
    if device == "auto":
        return [hardware for hardware in FILES if sign_of(hardware)]
    return [device] if device in FILES else []
