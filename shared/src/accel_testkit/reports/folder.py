"""The folder that `--out` names."""

from __future__ import annotations

import contextlib
import fcntl
import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from accel_testkit.errors import CannotRun, UsageError
from accel_testkit.files import read_limited
from accel_testkit.reports.comparison import Baseline, read_baseline, results_file
from accel_testkit.reports.junit import write_junit
from accel_testkit.reports.loading import MAX_BYTES
from accel_testkit.reports.page import write_page
from accel_testkit.results import RESULTS_FILE, Report

BASELINE_FILE = "baseline.json"
PREVIOUS_FILE = "previous.json"
JUNIT_FILE = "junit.xml"
PAGE_FILE = "report.html"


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
            raise UsageError(f"another run is writing to {out}; choose another --out") from None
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
    suites: Collection[str] = (),
) -> Baseline | None:
    """Read the baseline, which may lie in the folder, and set the earlier report aside."""
    earlier = peek(out)
    if "suite" in earlier and not may_replace(earlier):
        raise UsageError(f"{out} holds results of {earlier['suite']}; choose another --out")
    try:
        return read_baseline(_keep_baseline(out, earlier, baseline_path), suites)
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
    for name in (JUNIT_FILE, PAGE_FILE):
        (out / name).unlink(missing_ok=True)


def write_reports(report: Report, out: Path) -> None:
    """All three files give the same verdict, or else only an unfinished results.json is left."""
    report.conclude()
    with writing_to(out):
        try:
            write_junit(report, out / JUNIT_FILE)
            write_page(report, out / PAGE_FILE)
            report.save(out / RESULTS_FILE)
        except OSError:
            _remove_views(out)
            raise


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


def write_refusal(suite: str, error: str, out: Path, baseline: Baseline | None = None) -> None:
    """The report of a command that stopped before it ran anything."""
    report = Report(suite, {"device": "none", "simulated": False}, error=error)
    report.baseline = str(baseline.path) if baseline else ""
    with contextlib.suppress(UsageError):
        write_reports(report, out)


def is_of_suite(name: str) -> Callable[[dict[str, Any]], bool]:
    return lambda document: document["suite"] == name
