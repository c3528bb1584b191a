"""Reading versions and chips from the files and tools of an installation."""

from __future__ import annotations

import itertools
import os
import platform
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

from accel_testkit.node.devices import VISIBLE_CARDS
from accel_testkit.results import CardAddress

PACKAGES = ("torch", "torch_npu", "triton-ascend", "triton", "accel-testkit")
# Reports get shared, so they hold these variables and no others.
VARIABLES = (
    *VISIBLE_CARDS,
    "ASCEND_HOME_PATH",
    "ASCEND_LAUNCH_BLOCKING",
    "ASCEND_OPP_PATH",
    "ASCEND_TOOLKIT_HOME",
    "ASCEND_VISIBLE_DEVICES",
    "CXX",
    "HIP_PATH",
    "HSA_OVERRIDE_GFX_VERSION",
    "INDUCTOR_INDIRECT_MEMORY_MODE",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTORCH_NPU_ALLOC_CONF",
    "ROCM_PATH",
    "ROCSHMEM_HEAP_SIZE",
    "ROCSHMEM_HOME",
    "TASK_QUEUE_ENABLE",
    "TORCHINDUCTOR_NPU_BACKEND",
    "TORCH_DEVICE_BACKEND_AUTOLOAD",
)
ASCEND_PREFIX = "usr/local/Ascend"
TOOL_SECONDS = 10
DRIVER_LIBRARY = "libascend_hal.so"
# NPU, chip and logical number, perhaps more numbers, and the name.
_CHIP_ROW = re.compile(
    r"^[ \t]*(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+(?:\d+[ \t]+)*(\S.*?)[ \t]*$", re.MULTILINE
)


def package_versions(more: Iterable[str]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in (*PACKAGES, *more):
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions


def torch_accelerator() -> str:
    """CUDA or ROCm, if torch was built for one. PyPI's CUDA build has no suffix to show it."""
    spec = util.find_spec("torch")
    text = _read(Path(spec.origin).with_name("version.py")) if spec and spec.origin else ""
    for key, name in (("cuda", "CUDA"), ("hip", "ROCm")):
        if re.search(rf"^{key}\b.*= *['\"]", text, re.MULTILINE):
            return name
    return ""


def cann_homes(root: Path) -> list[Path]:
    """The CANN that the environment names, or else those in the usual places."""
    if home := os.environ.get("ASCEND_HOME_PATH"):
        return [Path(home)]
    names = ("cann", "ascend-toolkit/latest", "nnae/latest")
    prefixes = (root / ASCEND_PREFIX, Path(os.path.expanduser("~/Ascend")))
    return [prefix / name for prefix in prefixes for name in names if os.path.isdir(prefix / name)]


def ascend_versions(root: Path) -> dict[str, str]:
    versions = {}
    for part in ("driver", "firmware"):
        prefix = _setting(root / "etc/ascend_install.info", f"{part}_install_path_param")
        folder = root / (prefix.lstrip("/") or ASCEND_PREFIX) / part
        versions[part] = _setting(folder / "version.info", "version")
    for home in cann_homes(root)[:1]:
        for pattern in ("ascend_*_install.info", "*-linux/ascend_*_install.info"):
            # The toolkit's file sorts after that of the operator package, and so wins.
            for file in sorted(home.glob(pattern)):
                versions["cann"] = _setting(file, "version")
    return {name: version for name, version in versions.items() if version}


class ChipRow(NamedTuple):
    logical: int
    npu: int
    chip: int
    name: str


def ascend_chip_rows() -> list[ChipRow]:
    """From `npu-smi info -m`, in logical order. A management chip has no logical number."""
    table = _output(["npu-smi", "info", "-m"])
    rows = _CHIP_ROW.findall(table)
    return sorted(
        ChipRow(int(logical), int(npu), int(chip), name) for npu, chip, logical, name in rows
    )


def card_addresses(rows: Sequence[ChipRow]) -> list[CardAddress]:
    """The runtime numbers from 0 the chips that it sees, and then those that are made visible."""
    if visible := os.environ.get("ASCEND_RT_VISIBLE_DEVICES"):
        words = (word.strip() for word in visible.split(","))
        valid = itertools.takewhile(lambda word: word.isdecimal() and int(word) < len(rows), words)
        rows = [rows[index] for index in map(int, list(valid))]
    return [CardAddress(card, row.npu, row.chip) for card, row in enumerate(rows)]


def has_driver_library(root: Path) -> bool:
    folders = [Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
    folders += [root / ASCEND_PREFIX / "driver/lib64/driver", root / "usr/lib64", root / "usr/lib"]
    if any(os.path.exists(folder / DRIVER_LIBRARY) for folder in folders):
        return True
    return DRIVER_LIBRARY in _output(["/sbin/ldconfig", "-p"])


def rocm_home(root: Path) -> Path:
    return Path(os.environ.get("ROCM_PATH") or root / "opt/rocm")


def rocm_versions(root: Path) -> dict[str, str]:
    files = {
        "rocm": rocm_home(root) / ".info/version",
        "amdgpu": root / "sys/module/amdgpu/version",
    }
    return {name: version for name, file in files.items() if (version := _read(file).strip())}


def amd_chips(root: Path) -> list[str]:
    """The kernel writes gfx90a as 90010, and a CPU as 0."""
    files = sorted(root.glob("sys/class/kfd/kfd/topology/nodes/*/properties"))
    targets = re.findall(r"^gfx_target_version (\d+)", "\n".join(map(_read, files)), re.MULTILINE)
    return [f"gfx{n // 10000}{n // 100 % 100:x}{n % 100:x}" for n in map(int, targets) if n]


def describe_chips(chips: Iterable[str]) -> str:
    return ", ".join(f"{count} x {name}" for name, count in Counter(chips).items())


def compiler() -> str:
    try:
        command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    except ValueError:
        return ""
    return _output([*command, "--version"]).partition("\n")[0]


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def _setting(file: Path, key: str) -> str:
    found = re.search(rf"^{key}=(.*)", _read(file), re.MULTILINE | re.IGNORECASE)
    return found[1].strip() if found else ""


def _output(command: Sequence[str]) -> str:
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except OSError:
        return ""
    try:
        output = process.communicate(timeout=TOOL_SECONDS)[0]
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait: a tool that is stuck in a sick driver may never end
        return ""
    return output.decode(errors="replace") if process.returncode == 0 else ""
