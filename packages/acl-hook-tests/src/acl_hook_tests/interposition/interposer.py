"""Building the interposer, and giving a copy of it its settings."""

from __future__ import annotations

import functools
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from acl_hook_tests.interposition.generated import interposer_source
from acl_hook_tests.interposition.preload import without_preload
from acl_hook_tests.interposition.symbols import NUMBERS, SYMBOLS
from acl_hook_tests.interposition.toolchain import NATIVE, compile_library

LIBRARY = "libacl_trace.so"
UNBOUNDED = 2**64 - 1
MAX_FAILURES = 64
_ASK_RUNTIME = """
import ctypes, os, sys
runtime = ctypes.CDLL("libascendcl.so", os.RTLD_LAZY)
print(*(name for name in sys.argv[1:] if hasattr(runtime, name)))
"""


@dataclass(frozen=True)
class Failure:
    """The calls of one symbol that fail, counted from 1 in each process."""

    symbol: str
    first: int
    last: int

    def __str__(self) -> str:
        onwards = "+" if self.last == UNBOUNDED else ""
        return f"{self.symbol}:{self.first}{onwards}"


def defined_by_runtime(names: Collection[str]) -> set[str] | None:
    """None if CANN cannot be loaded from this environment."""
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _ASK_RUNTIME, *names],
        env=without_preload(os.environ),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    return None if done.returncode else set(done.stdout.split()) & set(names)


def install_interposer(
    folder: Path, limit: int | None = None, failures: Sequence[Failure] = ()
) -> Path:
    """The library to preload. It reads its settings from the folder, and logs into it."""
    lines = [str(UNBOUNDED if limit is None else limit)]
    lines += [f"{NUMBERS[each.symbol]} {each.first} {each.last}" for each in failures]
    (folder / "settings").write_text("\n".join(lines))
    (folder / "format").write_text(log_format())
    library = folder / LIBRARY
    # A copy, since the loader takes two links to one file for one library.
    library.write_bytes(_compiled())
    return library


def log_format() -> str:
    """It differs between versions that cannot read each other's logs."""
    layout = (NATIVE / "interposer.h").read_text() + repr(SYMBOLS)
    return hashlib.sha256(layout.encode()).hexdigest()


@functools.cache
def _compiled() -> bytes:
    # torch_npu takes a function's presence for support, so none is added to those that CANN has.
    covered = defined_by_runtime(SYMBOLS) or SYMBOLS
    with tempfile.TemporaryDirectory() as folder:
        return compile_library(Path(folder, LIBRARY), interposer_source(covered)).read_bytes()
