"""LD_PRELOAD, which splits at spaces and colons, expands `$LIB`, and has no way to escape them."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from acl_hook_tests.errors import Unavailable

_UNSPEAKABLE = re.compile(r"[\s:$]")


def preloads_of(environment: Mapping[str, str]) -> list[str]:
    return re.findall(r"[^ :]+", environment.get("LD_PRELOAD", ""))


def without_preload(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name != "LD_PRELOAD"}


def preload_value(
    libraries: Sequence[Path | str], environment: Mapping[str, str], separator: str = ":"
) -> str:
    """The libraries, then the user's own. AddressSanitizer aborts unless it stays first."""
    entries = [*map(str, libraries), *preloads_of(environment)]
    return separator.join(sorted(entries, key=lambda entry: "libasan" not in Path(entry).name))


def make_preload_folder(prefix: str) -> Path:
    """A new private folder, from which libraries can be preloaded. The caller removes it."""
    candidates = [os.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp", "/dev/shm"]
    for parent in map(os.path.abspath, candidates):
        try:
            if not _UNSPEAKABLE.search(parent) and not os.statvfs(parent).f_flag & os.ST_NOEXEC:
                return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        except OSError:
            continue
    raise Unavailable(
        "set TMPDIR to a writable folder that is not mounted noexec, "
        "and has no space, colon or $ in its path"
    )


def preloadable(library: Path, scratch: Path) -> Path:
    """A name for the library that LD_PRELOAD can hold. Its `$ORIGIN` keeps the same neighbours."""
    if not _UNSPEAKABLE.search(str(library)):
        return library
    links = Path(tempfile.mkdtemp(dir=scratch))
    if not _UNSPEAKABLE.search(library.name):
        (links / "origin").symlink_to(library.parent)
        return links / "origin" / library.name
    for neighbour in library.parent.iterdir():
        (links / neighbour.name).symlink_to(neighbour)
    alias = links / f"{links.name}.so"
    alias.symlink_to(library)
    return alias
