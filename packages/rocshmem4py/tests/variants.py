"""Copies of the installed package that can be altered."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import rocshmem4py

NATIVE = Path(__file__).parent.parent / "native"
STAND_IN = Path(__file__).with_name("stand_in")
ON_STAND_IN = [f"-I{STAND_IN}", f"-I{STAND_IN}/host_hip", f"-I{NATIVE}/transports/rocshmem"]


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
    flags = ["-std=c++17", "-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", f"-I{NATIVE}"]
    if os.environ.get("ACCEL_WERROR") == "1":
        flags.append("-Werror")
    subprocess.run([*compiler, *flags, *arguments, "-o", output], check=True)
    return output


def build_variant(folder, transport, *arguments):
    """A copy whose transport is compiled with these arguments."""
    environment = copy_package(folder)
    compile_native(folder / "rocshmem4py" / f"lib{transport}_transport.so", *arguments)
    return environment


def build_stand_in(folder):
    """Returns the arguments that compile the rocshmem transport against it."""
    sources = [STAND_IN / "library.cpp", STAND_IN / "host_hip/runtime.cpp"]
    library = compile_native(folder / "libstand_in.so", *ON_STAND_IN, *sources)
    return [*ON_STAND_IN, "-Wl,--no-undefined,--no-as-needed", library]
