"""Compiles and device-links the rocshmem transport with a real HIP toolchain, by our own CMake.

The stand-in takes rocSHMEM's place, as a static library of relocatable device code. Nothing runs.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from variants import NATIVE, STAND_IN

TARGETS = os.environ.get("ROCSHMEM_GPU_TARGETS", "gfx90a").split(",")
PACKAGE = """
add_library(roc::rocshmem STATIC IMPORTED)
set_target_properties(roc::rocshmem PROPERTIES
  IMPORTED_LOCATION "{library}" INTERFACE_INCLUDE_DIRECTORIES "{include}")
"""
VERSION = "set(PACKAGE_VERSION 3.5.0)\nset(PACKAGE_VERSION_COMPATIBLE TRUE)\n"


def call(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def install_stand_in(hipcc, folder):
    flags = ["-std=c++17", "-fPIC", "-fgpu-rdc", *(f"--offload-arch={each}" for each in TARGETS)]
    library = folder / "librocshmem.a"
    for name in ("library", "device_code"):
        source, output = STAND_IN / f"{name}.cpp", folder / f"{name}.o"
        call(hipcc, *flags, f"-I{STAND_IN}", "-c", "-x", "hip", source, "-o", output)
        call("ar", "rcs", library, output)
    (folder / "rocshmem-config.cmake").write_text(PACKAGE.format(library=library, include=STAND_IN))
    (folder / "rocshmem-config-version.cmake").write_text(VERSION)


def build_transport(hipcc, folder):
    settings = {
        "CMAKE_CXX_COMPILER": hipcc,
        "rocshmem_DIR": folder,
        "ROCSHMEM_GPU_TARGETS": ",".join(TARGETS),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    call("cmake", "-S", NATIVE / "transports/rocshmem", "-B", folder / "build", *definitions)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    return folder / "build/librocshmem_transport.so"


def main():
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    hipcc = shutil.which("hipcc") or shutil.which("hipcc", path=rocm / "bin")
    if not hipcc or not shutil.which("cmake"):
        return "this needs cmake and hipcc: install ROCm, or Debian's hipcc and libamdhip64-dev"
    # Debian's hipcc would prefer an installed nvcc, and ask the driver for its GPUs.
    os.environ.update(HIP_PLATFORM="amd", HCC_AMDGPU_TARGET=",".join(TARGETS))
    with tempfile.TemporaryDirectory() as scratch:
        install_stand_in(hipcc, Path(scratch))
        library = build_transport(hipcc, Path(scratch))
        undefined = call("nm", "--dynamic", "--undefined-only", "--demangle", library)
        if missing := re.findall(r"rocshmem::.*", undefined):
            return f"undefined: {', '.join(missing)}"
        if "libmpi" in call("readelf", "--dynamic", library):
            return "the transport is linked with an MPI that it does not use"
        for target in TARGETS:
            if f"amdgcn-amd-amdhsa--{target}".encode() not in library.read_bytes():
                return f"the transport has no device code for {target}"
    print(f"The transport compiles and device-links for {', '.join(TARGETS)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
