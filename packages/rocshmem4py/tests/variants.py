"""Copies of the installed package that can be altered."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import rocshmem4py

NATIVE = Path(__file__).parent.parent / "native"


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


def build_variant(folder, transport, *arguments):
    """A copy whose transport is compiled with these arguments."""
    environment = copy_package(folder)
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++17", "-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", f"-I{NATIVE}"]
    if os.environ.get("ACCEL_WERROR") == "1":
        flags.append("-Werror")
    library = folder / "rocshmem4py" / f"lib{transport}_transport.so"
    subprocess.run([*compiler, *flags, *arguments, "-o", library], check=True)
    return environment
