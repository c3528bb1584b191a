"""Copies of the installed package that can be altered."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import rocshmem4py
from rocshmem4py.harness.modules import SOURCE as MODULE_KERNEL

NATIVE = Path(__file__).parent.parent / "native"
STAND_IN = Path(__file__).with_name("stand_in")
TRANSPORT = NATIVE / "transports/rocshmem/rocshmem.cpp"
KERNELS = NATIVE / "transports/rocshmem/kernels/launcher.cpp"
DEVICE_LIBRARY = STAND_IN / "device_library.cpp"
ON_STAND_IN = [f"-I{STAND_IN}", f"-I{STAND_IN}/host_hip", f"-I{TRANSPORT.parent}"]
# Stands for ROCm's clang++. A module on the host has no source but ours, and is built beforehand.
COMPILER = '#!/bin/sh\nfor output; do :; done\ncp "$(dirname "$0")/module.so" "$output"\n'


def copy_package(folder):
    """Returns the environment in which Python imports the copy."""
    # In an editable install, the Python half and the compiled half are apart.
    for module in (rocshmem4py, rocshmem4py._core):
        shutil.copytree(Path(module.__file__).parent, folder / "rocshmem4py", dirs_exist_ok=True)
    # And its import hook would come before PYTHONPATH.
    (folder / "sitecustomize.py").write_text(
        "import sys\n"
        "sys.meta_path[:] = [f for f in sys.meta_path if 'rocshmem4py' not in type(f).__module__]\n"
    )
    return {"PYTHONPATH": str(folder)}


def compile_native(output, *arguments):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++17", "-fPIC", "-pthread", "-Wall", "-Wextra", f"-I{NATIVE}"]
    if os.environ.get("ACCEL_WERROR") == "1":
        flags.append("-Werror")
    subprocess.run([*compiler, *flags, *arguments, "-o", output], check=True)
    return output


def build_variant(folder, transport, *arguments):
    """A copy whose transport is compiled with these arguments."""
    environment, name = copy_package(folder), f"lib{transport}_transport.so"
    compile_native(folder / "rocshmem4py" / name, "-shared", f"-Wl,-soname,{name}", *arguments)
    return environment


class StandIn:
    """The rocshmem transport and its kernels, linked with the stand-in. It is compiled once."""

    def __init__(self, folder):
        self._objects = {}
        hip = [STAND_IN / "host_hip/runtime.cpp", STAND_IN / "host_hip/grid.cpp"]
        for source in (TRANSPORT, KERNELS, DEVICE_LIBRARY, STAND_IN / "library.cpp", *hip):
            self._objects[source] = self._compile(source, folder)
        self._rocm = folder / "rocm"
        self.environment = self._link(folder, self._objects)
        self._install_rocm(folder / "rocshmem4py/librocshmem_transport.so")

    def with_changed(self, source, changed):
        """The environment of a copy, beside the changed file, in which that replaces the source."""
        folder = changed.parent
        return self._link(folder, {**self._objects, source: self._compile(changed, folder)})

    def _compile(self, source, folder):
        side = ["-DSTAND_IN_DEVICE_PASS"] if source == KERNELS else []
        return compile_native(folder / f"{source.stem}.o", *ON_STAND_IN, *side, "-c", source)

    def _link(self, folder, objects):
        variables = build_variant(
            folder, "rocshmem", *objects.values(), "-Wl,--no-undefined", "-ldl"
        )
        return {**variables, "ROCSHMEM_HOME": str(self._rocm)}

    def _install_rocm(self, transport):
        tools, libraries = self._rocm / "llvm/bin", self._rocm / "lib"
        tools.mkdir(parents=True)
        libraries.mkdir()
        (libraries / "librocshmem_device_host.bc").touch()
        (tools / "clang++").write_text(COMPILER)
        (tools / "clang++").chmod(0o755)
        sources = [MODULE_KERNEL, STAND_IN / "bitcode.cpp"]
        compile_native(tools / "module.so", "-shared", *ON_STAND_IN, *sources, transport)
