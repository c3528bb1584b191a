"""Running the C++ compiler and the symbol lister."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from acl_sim.errors import SimulatorError

NATIVE = Path(__file__).parent.parent / "native"
HOW_TO_INSTALL = "`apt install g++` or `dnf install gcc-c++`"


def find_compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(chosen[0]):
            raise SimulatorError(
                f"CXX names {chosen[0]}, which is not a program: "
                f"unset it, or install a C++ compiler with {HOW_TO_INSTALL}"
            )
        return chosen
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise SimulatorError(
        f"the simulator is compiled on first use, and no C++ compiler was found: "
        f"install one with {HOW_TO_INSTALL}, or name one in CXX"
    )


def one_unit(sources: Iterable[Path]) -> str:
    """Headers take most of the time, so the sources are compiled as one."""
    return "".join(f'#include "{path.relative_to(NATIVE)}"\n' for path in sorted(sources))


def compile_library(library: Path, source: str, flags: Sequence[str], language: str) -> None:
    strictness = ["-Werror"] if os.environ.get("ACCEL_WERROR") == "1" else []
    command = [*find_compiler(), "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"]
    command += ["-Wall", "-Wextra", *strictness, f"-I{NATIVE}", f"-Wl,-soname,{library.name}"]
    command += ["-o", str(library), "-x", language, "-", "-x", "none", "-Wl,--no-as-needed", *flags]
    _run(command, f"compiling {library.name}", source)


def dynamic_symbols(libraries: Iterable[Path], *, defined: bool) -> set[str]:
    if not shutil.which("nm"):
        raise SimulatorError("nm was not found: install binutils")
    which = "--defined-only" if defined else "--undefined-only"
    listing = _run(["nm", "-D", "-P", which, *map(str, libraries)], "listing symbols")
    return {line.split()[0] for line in listing.splitlines() if line}


def _run(command: Sequence[str], purpose: str, source: str = "") -> str:
    # A hook under test must not be loaded into the tools.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    done = subprocess.run(
        command, input=source, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise SimulatorError(f"{purpose} failed:\n{shlex.join(command)}\n{done.stderr[:4000]}")
    return done.stdout
