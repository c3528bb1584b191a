"""Finding the results that a merge is given, so that none is left out unsaid."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from accel_testkit.errors import UsageError
from accel_testkit.reports.folder import BASELINE_FILE, JUNIT_FILE, PREVIOUS_FILE
from accel_testkit.results import RESULTS_FILE

_RESULTS_START = re.compile(rb'\s*\{\s*"format"\s*:')


def find_results(path: Path) -> tuple[list[Path], list[Path]]:
    """The files to merge, and what else in the folder looks like results."""
    if not path.is_dir():
        return [path], []
    files, strays = [], []
    for folder, names in _walk(path):
        if RESULTS_FILE in names:
            files.append(folder / RESULTS_FILE)
        elif JUNIT_FILE in names or PREVIOUS_FILE in names:
            strays.append(folder)
        others = sorted(set(names) - {RESULTS_FILE, BASELINE_FILE, PREVIOUS_FILE})
        strays += [folder / name for name in others if _looks_like_results(folder / name)]
    if not files:
        raise UsageError(f"there is no {RESULTS_FILE} in or below {path}")
    return sorted(files), strays


def _walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    def refuse(error: OSError) -> NoReturn:
        raise UsageError(f"cannot search {error.filename}: {error.strerror}")

    seen = set()
    for name, subfolders, files in os.walk(top, onerror=refuse, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        if RESULTS_FILE in files and "artefacts" in subfolders:
            subfolders.remove("artefacts")
        yield folder, files


def _looks_like_results(path: Path) -> bool:
    if path.suffix != ".json" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return bool(_RESULTS_START.match(file.read(64)))
    except OSError:
        return True
