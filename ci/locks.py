"""Taking turns at a folder, for sessions that run side by side."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from ci.packages import ROOT


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    locks = ROOT / ".nox" / "_locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / folder.name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
