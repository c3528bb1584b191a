"""Reading versions from the files and tools of an installation."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable
from importlib import metadata, util
from pathlib import Path

from accel_testkit.node.amd_topology import rocm_home
from accel_testkit.node.devices import VISIBLE_CARDS
from accel_testkit.node.root import (
    ASCEND_PREFIX,
    ToolFailed,
    ascend_folder,
    output_of,
    setting_in,
    text_of,
)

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
    "HCCL_INTRA_PCIE_ENABLE",
    "HCCL_INTRA_ROCE_ENABLE",
    "HIP_PATH",
    "HSA_OVERRIDE_GFX_VERSION",
    "INDUCTOR_INDIRECT_MEMORY_MODE",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTORCH_NPU_ALLOC_CONF",
    "RANK_TABLE_FILE",
    "ROCM_PATH",
    "TASK_QUEUE_ENABLE",
    "TORCHINDUCTOR_NPU_BACKEND",
    "TORCH_DEVICE_BACKEND_AUTOLOAD",
)
VARIABLE_PREFIXES = ("ROCSHMEM_",)
TOOL_SECONDS = 10


def recorded_variables() -> dict[str, str]:
    by_prefix = sorted(name for name in os.environ if name.startswith(VARIABLE_PREFIXES))
    return {name: os.environ[name] for name in (*VARIABLES, *by_prefix) if name in os.environ}


def package_versions(more: Iterable[str]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in (*PACKAGES, *more):
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions


def torch_accelerator() -> str:
    """CUDA or ROCm, if torch was built for one. PyPI's CUDA build has no suffix to show it."""
    spec = util.find_spec("torch")
    text = text_of(Path(spec.origin).with_name("version.py")) if spec and spec.origin else ""
    for key, name in (("cuda", "CUDA"), ("hip", "ROCm")):
        if re.search(rf"^{key}\b.*= *['\"]", text, re.MULTILINE):
            return name
    return ""


def triton_has_ascend() -> bool:
    """Whether Triton's library, which both distributions install, is that of triton-ascend."""
    for distribution in metadata.distributions(name="triton-ascend"):
        for file in distribution.files or ():
            if file.name == "libtriton.so":
                path = Path(file.locate())
                return path.exists() and path.stat().st_size == file.size
    return True


def first_on_library_path(library: str) -> Path | None:
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return next(filter(os.path.exists, (Path(folder, library) for folder in folders)), None)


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
        versions[part] = setting_in(ascend_folder(root, part) / "version.info", "version")
    for home in cann_homes(root)[:1]:
        for pattern in ("ascend_*_install.info", "*-linux/ascend_*_install.info"):
            # The toolkit's file sorts after that of the operator package, and so wins.
            for file in sorted(home.glob(pattern)):
                versions["cann"] = setting_in(file, "version")
    return {name: version for name, version in versions.items() if version}


def rocm_versions(root: Path) -> dict[str, str]:
    files = {
        "rocm": rocm_home(root) / ".info/version",
        "amdgpu": root / "sys/module/amdgpu/version",
    }
    return {name: version for name, file in files.items() if (version := text_of(file).strip())}


def describe_chips(chips: Iterable[str]) -> str:
    return ", ".join(f"{count} x {name}" for name, count in Counter(chips).items())


def compiler() -> str:
    """Empty if there is none. Raises `ToolFailed` if there is one that does not work."""
    try:
        command = shlex.split(os.environ.get("CXX", ""))
    except ValueError as error:
        raise ToolFailed(f"CXX is no command: {error}") from None
    if not command and not shutil.which("c++"):
        return ""
    return output_of([*(command or ["c++"]), "--version"], TOOL_SECONDS).partition("\n")[0]
