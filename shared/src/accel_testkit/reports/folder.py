"""The folder that `--out` names."""

from __future__ import annotations

import contextlib
import fcntl
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from accel_testkit.errors import CannotRun, FolderInUse, UsageError
from accel_testkit.files import read_limited, write_atomically
from accel_testkit.reports.headline import nodes_to_drain, silent_nodes
from accel_testkit.reports.junit import write_junit
from accel_testkit.reports.loading import MAX_BYTES, results_file
from accel_testkit.reports.page import write_page
from accel_testkit.results import RESULTS_FILE, Report
from accel_testkit.verdict.judgement import conclude

BASELINE_FILE = "baseline.json"
PREVIOUS_FILE = "previous.json"
JUNIT_FILE = "junit.xml"
PAGE_FILE = "report.html"
DRAIN_FILE = "drain.txt"
SILENT_FILE = "never-reported.txt"


@contextlib.contextmanager
def writing_to(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"cannot write results to {out}: {error.strerror or error}") from None


@contextlib.contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keep other runs out of the folder."""
    with writing_to(out):
        lock = None
        # Where no lock can be made, the first write names the cause.
        with contextlib.suppress(OSError):
            lock = (out / ".lock").open("a")
    with lock or contextlib.nullcontext():
        try:
            if lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(out) from None
        except OSError:
            pass  # some cluster file systems have no locks
        yield


def peek(out: Path) -> dict[str, Any]:
    """The keys of the results that are in the folder, unchecked."""
    try:
        document = json.loads(read_limited(out / RESULTS_FILE, "results", MAX_BYTES))
    except (UsageError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def take_over(
    out: Path,
    may_replace: Callable[[dict[str, Any]], bool],
    baseline_path: Path | None = None,
) -> Path | None:
    """Set the earlier report aside. Returns where the baseline, which may be that report, is."""
    earlier = peek(out)
    if "suite" in earlier and not may_replace(earlier):
        raise UsageError(f"{out} holds results of {earlier['suite']}; choose another --out")
    try:
        return _keep_baseline(out, earlier, baseline_path)
    finally:
        set_aside(out)


def _keep_baseline(out: Path, earlier: dict[str, Any], path: Path | None) -> Path | None:
    if path is None or results_file(path).resolve() != (out / RESULTS_FILE).resolve():
        return path
    kept = out / BASELINE_FILE
    # A run that fell short of its baseline does not become the baseline of its own retry.
    if earlier.get("baseline") and earlier.get("exit_status") and kept.exists():
        return kept
    if not earlier:
        return path
    with writing_to(out):
        shutil.copyfile(out / RESULTS_FILE, kept)
    return kept


def set_aside(out: Path) -> None:
    """It takes no room, so even a full disk leaves no earlier verdict in place."""
    with writing_to(out):
        _remove_views(out)
        with contextlib.suppress(FileNotFoundError):
            if peek(out).get("cases") == []:  # it must not displace real results
                (out / RESULTS_FILE).unlink()
            else:
                (out / RESULTS_FILE).replace(out / PREVIOUS_FILE)


def _remove_views(out: Path) -> None:
    for name in (JUNIT_FILE, PAGE_FILE, DRAIN_FILE, SILENT_FILE):
        (out / name).unlink(missing_ok=True)


def write_reports(report: Report, out: Path) -> None:
    """All files give the same verdict, or else only an unfinished results.json is left."""
    with writing_to(out):
        try:
            write_junit(report, out / JUNIT_FILE)
            write_page(report, out / PAGE_FILE)
            if report.runs:
                _write_names(out / DRAIN_FILE, nodes_to_drain(report))
                _write_names(out / SILENT_FILE, silent_nodes(report))
            report.save(out / RESULTS_FILE)
        except OSError:
            _remove_views(out)
            raise


def _write_names(path: Path, names: Sequence[str]) -> None:
    """One to a line, for `xargs`. A name that no scheduler would give must not reach a command."""
    plain = (name for name in names if re.fullmatch(r"\w[\w.-]*", name))
    write_atomically(path, "".join(f"{name}\n" for name in plain))


def write_or_rescue(report: Report, out: Path) -> None:
    """Finished results go elsewhere if their own disk has filled."""
    try:
        write_reports(report, out)
    except UsageError as error:
        for parent in (None, "/var/tmp", "/dev/shm"):
            with contextlib.suppress(OSError, UsageError):
                rescue = Path(tempfile.mkdtemp(prefix="results-", dir=parent))
                write_reports(report, rescue)
                raise CannotRun(f"{error}. They are in {rescue} instead") from None
        raise CannotRun(str(error)) from None


def write_refusal(suite: str, error: str, out: Path, baseline: Path | None = None) -> None:
    """The report of a command that stopped before it ran anything."""
    report = Report(suite, {"device": "none", "simulated": False}, error=error)
    report.baseline = str(baseline or "")
    conclude(report)
    with contextlib.suppress(UsageError):
        write_reports(report, out)


def is_merged_report(document: Mapping[str, Any]) -> bool:
    """Or what a `merge` or `qualify` left that did not get as far."""
    return bool(document.get("runs")) or document["suite"] in ("merge", "qualify")


def is_of_suite(name: str) -> Callable[[dict[str, Any]], bool]:
    return lambda document: document["suite"] == name
