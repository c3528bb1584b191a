"""Triton's route: a kernel is linked with rocSHMEM's bitcode, and loaded as a module."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import addressof, byref, c_uint64, c_void_p
from pathlib import Path

from . import hip

SOURCE = Path(__file__).with_name("module_kernel.cpp")


def _find(*places: str) -> Path | None:
    homes = [os.environ.get("ROCSHMEM_HOME"), os.environ.get("ROCM_PATH"), "/opt/rocm"]
    paths = (Path(home, place) for home in homes if home for place in places)
    return next((path for path in paths if path.exists()), None)


def find_tools(architecture: str) -> tuple[Path, Path] | None:
    """ROCm's compiler and rocSHMEM's bitcode."""
    name = f"librocshmem_device_{architecture}.bc"
    compiler, bitcode = _find("llvm/bin/clang++"), _find(f"lib/{name}", f"lib64/{name}")
    return (compiler, bitcode) if compiler and bitcode else None


def build(compiler: Path, bitcode: Path, architecture: str, folder: Path) -> Path:
    linked, module = folder / "module.bc", folder / "module.hsaco"
    # Relocatable, or the compiler would drop the variables that rocshmem_hipmodule_init looks up.
    as_hip = ["-x", "hip", "--cuda-device-only", f"--offload-arch={architecture}", "-fgpu-rdc"]
    with_bitcode = ["-nogpuinc", "-Xclang", "-mlink-bitcode-file", "-Xclang", str(bitcode)]
    for arguments in (
        [*as_hip, *with_bitcode, "-emit-llvm", "-c", str(SOURCE), "-o", str(linked)],
        ["--target=amdgcn-amd-amdhsa", f"-mcpu={architecture}", str(linked), "-o", str(module)],
    ):
        command = [str(compiler), "-O3", "-nogpulib", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise RuntimeError(f"{compiler} cannot link with {bitcode}: {result.stderr[-2000:]}")
    return module


@contextmanager
def loaded(path: str) -> Iterator[int]:
    module = c_void_p()
    hip.call("hipModuleLoad", byref(module), os.fsencode(path))
    yield module.value or 0
    hip.call("hipModuleUnload", module)


def launch(module: int, name: str, threads: int, arguments: Sequence[int], stream: int) -> None:
    """One workgroup."""
    function = c_void_p()
    hip.call("hipModuleGetFunction", byref(function), c_void_p(module), name.encode())
    words = [c_uint64(each) for each in arguments]
    pointers = (c_void_p * len(words))(*map(addressof, words))
    shape = (1, 1, 1, threads, 1, 1)
    hip.call("hipModuleLaunchKernel", function, *shape, 0, c_void_p(stream), pointers, None)
    hip.synchronize(stream)
