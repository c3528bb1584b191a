"""Compiles and device-links the kernels and the module for real GPUs. Nothing runs.

Our own declarations take the place of rocSHMEM's. With clang 19 and lld, they take HIP's too. Where
ROCm is installed, the whole transport is also built with it, by our own CMake.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from variants import KERNELS, NATIVE, ON_STAND_IN, STAND_IN, TRANSPORT

from rocshmem4py.harness import modules

TARGETS = os.environ.get("ROCSHMEM_GPU_TARGETS", "gfx942").split(",")
ROCM = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
PACKAGE = """
add_library(roc::rocshmem STATIC IMPORTED)
set_target_properties(roc::rocshmem PROPERTIES
  IMPORTED_LOCATION "{library}" INTERFACE_INCLUDE_DIRECTORIES "{include}")
"""
VERSION = "set(PACKAGE_VERSION 3.5.0)\nset(PACKAGE_VERSION_COMPATIBLE TRUE)\n"
# With a real HIP the stand-in is only linked, so it needs no more of a runtime than this.
LAUNCH = """
#include "launch.hpp"
void stand_in::launch(hipStream_t, int, std::function<void()>) { __builtin_trap(); }
int rocshmem::rocshmem_hipmodule_init(hipModule_t, hipStream_t) { __builtin_trap(); }
void *rocshmem::rocshmem_get_device_ctx() { __builtin_trap(); }
"""


def call(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def symbols_of(code_object):
    if missing := call("nm", "--dynamic", "--undefined-only", "--demangle", code_object):
        sys.exit(f"undefined in {code_object.name}:\n{missing}")
    return call("nm", "--dynamic", "--format=just-symbols", code_object).split()


def link_with_clang(clang, target, folder):
    """Returns the number of kernels."""
    as_hip = [clang, "-x", "hip", "-std=c++17", f"--offload-arch={target}", "-fgpu-rdc"]
    as_hip += ["-nogpuinc", "-nogpulib", "-Wall", "-Wextra", "-Werror", f"-I{NATIVE}", *ON_STAND_IN]
    for source in (KERNELS, TRANSPORT):
        call(*as_hip, "-fsyntax-only", source)

    def bitcode_of(source, *linked):
        output = folder / f"{source.stem}.bc"
        others = [
            word for each in linked for word in ("-Xclang", "-mlink-bitcode-file", "-Xclang", each)
        ]
        call(
            *as_hip, "--cuda-device-only", "-O2", "-emit-llvm", "-c", *others, source, "-o", output
        )
        return output

    library, kernels = bitcode_of(STAND_IN / "device_code.cpp"), folder / "kernels.hsaco"
    for_gpu = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2"]
    call(clang, *for_gpu, bitcode_of(KERNELS, library), "-o", kernels)
    module = modules.build(clang, bitcode_of(STAND_IN / "bitcode.cpp", library), target, folder)
    if missing := {"gather_thrice.kd", "ROCSHMEM_CTX_DEFAULT"} - set(symbols_of(module)):
        sys.exit(f"the module lacks {', '.join(missing)}")
    return sum(name.endswith(".kd") for name in symbols_of(kernels))


def install_stand_in(hipcc, folder):
    flags = ["-std=c++17", "-fPIC", "-fgpu-rdc", *(f"--offload-arch={each}" for each in TARGETS)]
    library, launch = folder / "librocshmem.a", folder / "launch.cpp"
    launch.write_text(f"#include <rocshmem/rocshmem.hpp>{LAUNCH}")
    for source in (STAND_IN / "library.cpp", STAND_IN / "device_code.cpp", launch):
        output = folder / f"{source.stem}.o"
        call(hipcc, *flags, f"-I{STAND_IN}", "-c", "-x", "hip", source, "-o", output)
        call("ar", "rcs", library, output)
    (folder / "rocshmem-config.cmake").write_text(PACKAGE.format(library=library, include=STAND_IN))
    (folder / "rocshmem-config-version.cmake").write_text(VERSION)


def link_with_hipcc(hipcc, folder):
    os.environ["HIP_PLATFORM"] = "amd"  # or it would prefer an installed nvcc
    install_stand_in(hipcc, folder)
    settings = {
        "CMAKE_CXX_COMPILER": hipcc,
        "rocshmem_DIR": folder,
        "ROCSHMEM_GPU_TARGETS": ",".join(TARGETS),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    call("cmake", "-S", TRANSPORT.parent, "-B", folder / "build", *definitions)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    library = folder / "build/librocshmem_transport.so"
    undefined = call("nm", "--dynamic", "--undefined-only", "--demangle", library)
    if missing := re.findall(r"rocshmem::.*", undefined):
        sys.exit(f"undefined: {', '.join(missing)}")
    if "libmpi" in call("readelf", "--dynamic", library):
        sys.exit("the transport is linked with an MPI that it does not use")
    for target in TARGETS:
        if f"amdgcn-amd-amdhsa--{target}".encode() not in library.read_bytes():
            sys.exit(f"the transport has no device code for {target}")


def main():
    clang = shutil.which("clang++", path=ROCM / "llvm/bin") or shutil.which("clang++-19")
    if not clang:
        return "this needs ROCm, or clang++-19 and ld.lld on PATH (apt or conda-forge has both)"
    with tempfile.TemporaryDirectory() as scratch:
        for target in TARGETS:
            count = link_with_clang(clang, target, Path(scratch))
            print(f"{count} kernels and the module compile and device-link for {target}.")
        if hipcc := shutil.which("hipcc", path=ROCM / "bin"):
            link_with_hipcc(hipcc, Path(scratch))
            print("hipcc builds the whole transport.")
        else:
            print(f"{ROCM} has no hipcc, so HIP's own headers and our CMake were not tried.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
