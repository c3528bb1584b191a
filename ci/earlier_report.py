"""An installation that fails must not leave an earlier verdict to be taken for this run's."""

from __future__ import annotations

import argparse
import contextlib
import fcntl
from collections.abc import Iterator, Sequence
from pathlib import Path

# The testkit's names. It does this itself, but is not installed when this is needed.
VIEWS = ("junit.xml", "report.html", "drain.txt", "never-reported.txt")


@contextlib.contextmanager
def set_aside_on_failure(arguments: Sequence[str], folder: Path, name: str) -> Iterator[None]:
    """`folder` is where nox was called, and `name` that of the command's default results."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--out", nargs="?")
    out = folder / (parser.parse_known_args(arguments)[0].out or f"results/{name}")
    try:
        yield
    except Exception:
        with contextlib.suppress(OSError), (out / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            jobs = [job for job in out.glob(".job/[0-9]*") if not (job / "closed").exists()]
            if jobs:  # one is running, or was killed and has left no verdict
                raise BlockingIOError from None
            for view in VIEWS:
                (out / view).unlink(missing_ok=True)
            (out / "results.json").replace(out / "previous.json")
        raise
