"""A folder that stands for the node's `/`, with the files that a driver puts there."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from acl_sim.toolkit.cache import cached, digest
from acl_sim.toolkit.compiler import NATIVE, compile_library, one_unit

ROOT_VARIABLE = "ACCEL_NODE_ROOT"
HERE = Path(__file__).parent
DRIVER = "usr/local/Ascend/driver"
LIBRARIES = f"{DRIVER}/lib64/driver"
PROGRAMS = "usr/local/bin"
DCMI = "libdcmi.so"
FIRMWARE = "7.8.0.5.216"
FIRST_BUS = 0x81  # as in native/dcmi/readings.cpp
PCIE_LANES = 16


def node_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What lets a process find the node that these settings describe."""
    root = _build_root(environment)
    outer = environment.get(ROOT_VARIABLE)
    folders = environment.get("PATH", os.defpath).split(":")
    folders = [folder for folder in folders if folder != f"{outer}/{PROGRAMS}"]
    return {
        ROOT_VARIABLE: str(root),
        "PATH": ":".join([str(root / PROGRAMS), *folders]),
        # It also tells this node's processes from those of other simulated nodes.
        "ACL_SIM_BOOT": environment.get("ACL_SIM_BOOT") or str(time.monotonic_ns()),
    }


def _build_root(variables: Mapping[str, str]) -> Path:
    library = _dcmi()
    files = _files(variables)
    python = shlex.join([sys.executable, "-I", "-S", str(HERE / "npu_smi.py"), str(library)])
    programs = {
        f"{PROGRAMS}/npu-smi": f'#!/bin/sh\nexec {python} "$@"\n',
        f"{DRIVER}/tools/hccn_tool": (HERE / "hccn_tool.sh").read_text(),
    }

    def fill(root: Path) -> None:
        for name, text in (files | programs).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        for name in programs:
            (root / name).chmod(0o755)
        (root / LIBRARIES).mkdir(parents=True)
        shutil.copy(library, root / LIBRARIES)

    return cached("node", digest(repr(files | programs)), fill)


def _files(variables: Mapping[str, str]) -> dict[str, str]:
    files = {
        f"{DRIVER}/version.info": f"Version={variables['ACL_SIM_DRIVER_VERSION']}\n",
        "usr/local/Ascend/firmware/version.info": f"Version={FIRMWARE}\n",
        **{f"dev/{name}": "" for name in ("davinci_manager", "devmm_svm", "hisi_hdc")},
    }
    for card, place in enumerate(map(int, variables["ACL_SIM_CARD_PLACES"].split(":"))):
        is_chosen = variables.get("ACL_SIM_FAULT_CARD", str(card)) == str(card)
        is_narrow = is_chosen and variables.get("ACL_SIM_FAULT") == "card-narrow-pcie"
        device = f"sys/bus/pci/devices/0000:{FIRST_BUS + place:02x}:00.0"
        files[f"dev/davinci{place}"] = ""
        files[f"{device}/max_link_width"] = f"{PCIE_LANES}\n"
        files[f"{device}/current_link_width"] = f"{PCIE_LANES // 4 if is_narrow else PCIE_LANES}\n"
    return files


def _dcmi() -> Path:
    def fill(folder: Path) -> None:
        source = one_unit((NATIVE / "dcmi").glob("*.cpp"))
        compile_library(folder / DCMI, source, ["-std=c++17"], "c++")

    key = digest(NATIVE / "dcmi", NATIVE / "runtime/card/holder_name.h", os.environ.get("CXX", ""))
    return cached("dcmi", key, fill) / DCMI
