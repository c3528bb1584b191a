"""Folders that are built once, and named after all that went into them."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import shutil
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

from acl_sim.errors import SimulatorError

ADVICE = "set ACL_SIM_CACHE to another folder"
MANIFEST = "manifest.txt"
MANIFEST_END = "end"


def cache_root() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("ACL_SIM_CACHE") or Path(shared, "acl-sim")).absolute()
    if set(str(root)) & set(":;"):
        raise SimulatorError(f"LD_LIBRARY_PATH cannot hold the path {root}: {ADVICE}")
    return root


def digest(*inputs: str | Path) -> str:
    """A path stands for its contents. The host counts too, since nodes may share a home folder."""
    total = hashlib.sha256(repr((platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"))).encode())
    for each in inputs:
        if isinstance(each, str):
            total.update(each.encode())
            continue
        for file in sorted(each.rglob("*")) if each.is_dir() else [each]:
            if file.is_file() and file.suffix != ".pyc":
                total.update(file.name.encode() + file.read_bytes())
    return total.hexdigest()[:16]


def cached(name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder appears whole or not at all, however many processes ask at once."""
    folder = cache_root() / f"{name}-{key}"
    if _is_intact(folder):
        return folder
    partial = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_intact(folder):
                if folder.exists():
                    print(f"acl-sim: {folder} is damaged, so it is built again", file=sys.stderr)
                    shutil.rmtree(folder)
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                (partial / MANIFEST).write_text(_manifest_of(partial) + MANIFEST_END)
                partial.rename(folder)
    except OSError as error:
        raise SimulatorError(f"cannot build in {folder.parent} ({error}): {ADVICE}") from None
    return folder


def _manifest_of(folder: Path) -> str:
    paths = sorted(folder.rglob("*"))
    return "".join(
        f"{path.relative_to(folder)} {zlib.crc32(path.read_bytes()) if path.is_file() else ''}\n"
        for path in paths
        if path.name != MANIFEST and "__pycache__" not in path.parts
    )


def _is_intact(folder: Path) -> bool:
    """A truncated library would end its process with a bare bus error. Extra files do no harm."""
    try:
        *listed, last = (folder / MANIFEST).read_text(errors="replace").split("\n")
        return last == MANIFEST_END and set(listed) <= set(_manifest_of(folder).splitlines())
    except OSError:
        return False
