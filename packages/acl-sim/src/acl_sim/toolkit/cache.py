"""Folders that are built once, and named after all that went into them."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import shutil
from collections.abc import Callable
from pathlib import Path

from acl_sim.errors import SimulatorError

ADVICE = "set ACL_SIM_CACHE to another folder"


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
    if folder.exists():
        return folder
    partial = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    except OSError as error:
        raise SimulatorError(f"cannot build in {folder.parent} ({error}): {ADVICE}") from None
    return folder
