"""Running the C compiler and the symbol lister."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from acl_hook_tests.errors import ToolFailed, Unavailable
from acl_hook_tests.interposition.preload import without_preload

NATIVE = Path(__file__).parent.with_name("native")
ADVICE = "install one with `apt install gcc` or `dnf install gcc`"


def find_compiler() -> list[str]:
    if chosen := os.environ.get("CC", "").split():
        if not shutil.which(chosen[0]):
            raise Unavailable(
                f"CC names {chosen[0]}, which is no C compiler: unset it, or {ADVICE}"
            )
        return chosen
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return [name]
    raise Unavailable(f"no C compiler was found: {ADVICE}, or name one in CC")


def compile_library(library: Path, source: str, *flags: str) -> Path:
    strictness = ["-Werror"] if os.environ.get("ACCEL_WERROR") == "1" else []
    command = [*find_compiler(), "-shared", "-fPIC", "-std=gnu11", "-O1", "-D_GNU_SOURCE"]
    command += ["-fvisibility=hidden", "-pthread", "-Wall", "-Wextra", *strictness, f"-I{NATIVE}"]
    command += ["-o", str(library), "-x", "c", "-", "-x", "none", *flags, "-ldl"]
    _run(command, source)
    return library


def dynamic_symbols(library: Path, *, defined: bool) -> set[str]:
    if not shutil.which("nm"):
        raise Unavailable("nm was not found: install binutils")
    which = "--defined-only" if defined else "--undefined-only"
    listing = _run(["nm", "-D", "-P", which, str(library)])
    return {line.split()[0].partition("@")[0] for line in listing.splitlines() if line}


def _run(command: Sequence[str], source: str = "") -> str:
    done = subprocess.run(
        command,
        input=source,
        env=without_preload(os.environ),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise ToolFailed(f"{shlex.join(command)} failed:\n{done.stderr[:4000]}")
    return done.stdout
