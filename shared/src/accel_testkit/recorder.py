"""Building the report of a run, and keeping it on disk while the run goes on."""

from __future__ import annotations

import platform
import threading
import time
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path

from accel_testkit.context import Run
from accel_testkit.display import Display
from accel_testkit.errors import Exit, UsageError
from accel_testkit.junit import write_junit
from accel_testkit.known import KnownFailure, accept, find_stale
from accel_testkit.repro import Reproducer
from accel_testkit.results import CaseResult, Report
from accel_testkit.suite import Suite
from accel_testkit.worker import Case, Ready

PACKAGES = ("torch", "torch_npu", "triton-ascend", "triton", "accel-testkit")
# Rewriting the file after every case would take quadratic time on a large run.
SAVING_SHARE = 0.1


class Recorder:
    def __init__(
        self, suite: Suite, run: Run, why: str, known: list[KnownFailure], display: Display
    ) -> None:
        self._suite = suite
        self._known = known
        self._display = display
        self._reproducer = Reproducer(suite, run)
        self._out = Path(run.out)
        self._existing: list[str] = []
        self._start = time.monotonic()
        self._lock = threading.RLock()
        self._pending_save: threading.Timer | None = None
        self._next_save = 0.0
        simulator = ("acl-sim",) if run.device == "sim" else ()
        self.report = Report(
            suite.name,
            environment={
                "device": run.device,
                "why": why,
                "simulated": run.device == "sim",
                "node": platform.node(),
                "versions": _versions(*PACKAGES, *simulator, suite.distribution or suite.name),
            },
            level=run.level,
            seed=run.seed,
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        )
        try:
            self._out.mkdir(parents=True, exist_ok=True)
            # Both files at once, so that neither still shows an earlier run.
            self._save_all()
        except OSError as error:
            raise UsageError(f"cannot write results to {run.out}: {error.strerror}") from None

    def on_plan(self, ready: Ready, selected: list[Case]) -> None:
        environment = self.report.environment
        versions = environment["versions"] | ready.environment.get("versions", {})
        environment |= {**ready.environment, "versions": versions}
        self._known = [entry for entry in self._known if entry.applies_in(environment)]
        self._existing = [case.id for case in ready.cases]
        self.report.planned += len(selected)
        self._display.show_plan(self.report)

    def on_result(self, case: CaseResult) -> None:
        case.repro = self._reproducer.command(case)
        accept(case, self._known)
        with self._lock:
            self.report.cases.append(case)
            self._display.show_result(case)
            if (delay := self._next_save - time.monotonic()) <= 0:
                self._save_results()
            elif self._pending_save is None:
                self._pending_save = threading.Timer(delay, self._save_results)
                self._pending_save.daemon = True
                self._pending_save.start()

    def close(self) -> None:
        report = self.report
        with self._lock:
            report.qualified = (
                report.status() is Exit.PASSED
                and not report.filtered
                and not report.environment["simulated"]
                and report.environment["device"] == self._suite.devices[0]
            )
            if self._existing:
                report.stale_known = find_stale(self._known, report.cases, self._existing)
            if report.cases:
                report.tables = list(self._suite.tables(report))
            self._save_all()

    def _save_results(self) -> None:
        with self._lock:
            if self._pending_save:
                self._pending_save.cancel()
                self._pending_save = None
            start = time.monotonic()
            self.report.seconds = round(start - self._start, 3)
            self.report.save(self._out / "results.json")
            self._next_save = start + (time.monotonic() - start) / SAVING_SHARE

    def _save_all(self) -> None:
        self._save_results()
        write_junit(self.report, self._out / "junit.xml")


def _versions(*packages: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in packages:
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions
