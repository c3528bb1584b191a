"""Building the report of a run, and keeping it on disk while the run goes on."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path

from accel_testkit.command.placement import Placement
from accel_testkit.command.repro import Reproducer
from accel_testkit.context import Run
from accel_testkit.errors import UsageError
from accel_testkit.execution.selection import Plan
from accel_testkit.node.devices import HARDWARE_SIGNS, visible_cards
from accel_testkit.node.doctor import Diagnosis
from accel_testkit.node.names import node_identity
from accel_testkit.reports.folder import write_or_rescue, write_reports, writing_to
from accel_testkit.reports.terminal import Display
from accel_testkit.results import RESULTS_FILE, CaseResult, Expectation, Report, Table
from accel_testkit.suite import Suite
from accel_testkit.verdict.baseline import Baseline, compare
from accel_testkit.verdict.judgement import conclude
from accel_testkit.verdict.known import (
    KnownFailure,
    accept,
    find_entry,
    find_stale,
    shipped_in,
    wrong_answers_not_ruled_out,
)
from accel_testkit.workers.protocol import Ready

# Rewriting the file after every case would take quadratic time on a large run.
SAVING_SHARE = 0.1


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def new_report(
    suite: Suite,
    run: Run,
    why: str,
    diagnosis: Diagnosis,
    placement: Placement,
    expected: Expectation,
) -> Report:
    return Report(
        suite.name,
        environment={
            "device": run.device,
            "why": why,
            "simulated": run.device == "sim",
            **node_identity(placement.launch),
            "versions": dict(diagnosis.versions),
            "doctor": asdict(diagnosis),
        },
        level=run.level,
        seed=run.seed,
        started=now(),
        hardware=run.device if run.device in HARDWARE_SIGNS else suite.devices[0],
        shard=placement.shard,
        rank=placement.launch.rank if placement.launch else None,
        job=placement.job,
        span=placement.span,
        per_card=suite.per_card,
        proves_health=suite.proves_health,
        expected=expected,
    )


class Recorder:
    """Each card reports to it from a thread of its own."""

    def __init__(
        self,
        suite: Suite,
        run: Run,
        report: Report,
        known: list[KnownFailure],
        baseline: Baseline | None,
        display: Display,
        shipped: Sequence[KnownFailure] = (),
    ) -> None:
        self._suite = suite
        self._report = report
        self._is_strict = run.strict
        self._known = known
        self._shipped = list(shipped)
        self._order: dict[str, int] = {}
        self._baseline = baseline
        self._display = display
        self._reproducer = Reproducer(suite, run)
        self._out = Path(run.out)
        self._visible: list[int] = []
        self._existing: set[str] = set()
        self._start = time.monotonic()
        self._lock = threading.RLock()
        self._pending_save: threading.Timer | None = None
        self._next_save = 0.0
        if baseline:
            report.baseline = str(baseline.path)
        with writing_to(self._out):
            report.save(self._out / RESULTS_FILE)
        # Compiling the page's template need not hold up the workers.
        self._first_write = threading.Thread(target=self._write_all_files)
        self._first_write.start()

    def _write_all_files(self) -> None:
        with self._lock, contextlib.suppress(UsageError):
            unfinished = replace(self._report, complete=False)
            conclude(unfinished)
            write_reports(unfinished, self._out)

    def on_cards(self, cards: Sequence[int]) -> None:
        """From here on, results give the driver's number for a card, and not torch's."""
        self._visible = visible_cards(self._report.device, os.environ)
        with self._lock:
            self._report.cards = [self._physical(card) for card in cards]

    def _physical(self, card: int) -> int:
        return self._visible[card] if card < len(self._visible) else card

    def on_plan(self, ready: Ready, plan: Plan) -> None:
        report = self._report
        with self._lock:
            if report.plan:
                return  # another card was ready first
            versions = report.versions | ready.environment.get("versions", {})
            report.environment |= {**ready.environment, "versions": versions}
            facts = {**report.environment, "suite": report.suite}
            self._known = [entry for entry in self._known if entry.applies_in(facts)]
            self._shipped = shipped_in(self._shipped, facts)
            self._known += [] if self._is_strict else self._shipped
            report.visible = [self._physical(card) for card in range(report.cards_present)]
            report.expected.areas = sorted({case.area for case in plan.cases})
            report.expected.optional_areas = sorted(self._suite.optional_areas(report.environment))
            self._order = {case.id: index for index, case in enumerate(plan.cases)}
            self._existing = {case.id for case in ready.cases}
            report.plan = plan.digest
            report.planned = len(plan.cases) * len(report.cards)
            self._display.show_plan(report)

    def on_result(self, case: CaseResult) -> None:
        case.suite, case.node = self._report.suite, self._report.node
        case.repro = self._reproducer.command(case)
        case.card = self._physical(case.card)
        # Under --strict a shipped defect excuses nothing, but still explains the failure.
        entry = accept(case, self._known) or find_entry(case, self._shipped)
        with self._lock:
            if entry and entry.defect:
                case.defect = entry.defect.name
                if all(each.name != case.defect for each in self._report.defects):
                    self._report.defects.append(entry.defect)
            self._report.cases.append(case)
            self._display.show_result(case, self._report)
            if (delay := self._next_save - time.monotonic()) <= 0:
                self._save_progress()
            elif self._pending_save is None:
                self._pending_save = threading.Timer(delay, self._save_progress)
                self._pending_save.daemon = True
                self._pending_save.start()

    def close(self) -> None:
        self._first_write.join()
        report = self._report
        with self._lock:
            self._before_saving()
            last = len(self._order)
            report.cases.sort(key=lambda case: (case.card, self._order.get(case.id, last)))
            if self._existing:
                report.stale_known = find_stale(self._known, report.cases, self._existing)
            met = {defect.name for defect in report.defects}
            unmet = wrong_answers_not_ruled_out(self._shipped, report.cases, self._existing)
            report.defects += [each for each in unmet if each.name not in met and not report.span]
            if self._baseline:
                report.comparison = compare(self._baseline, report)
            try:
                report.tables = self._tables()
            finally:
                conclude(report)
                write_or_rescue(report, self._out)

    def _tables(self) -> list[Table]:
        """A suite sees one card at a time, so that each case appears once."""
        report = self._report
        tables = []
        for card in report.cards:
            cases = [case for case in report.cases if case.card == card]
            suffix = f" (card {card})" if len(report.cards) > 1 else ""
            for table in self._suite.tables(replace(report, cases=cases)) if cases else ():
                tables.append(replace(table, title=table.title + suffix))
        return tables

    def _save_progress(self) -> None:
        # A disk that is full for now must not end the run: the last save reports it.
        with self._lock, contextlib.suppress(OSError):
            start = time.monotonic()
            self._before_saving()
            self._report.save(self._out / RESULTS_FILE)
            self._next_save = start + (time.monotonic() - start) / SAVING_SHARE

    def _before_saving(self) -> None:
        if self._pending_save:
            self._pending_save.cancel()
            self._pending_save = None
        self._report.seconds = round(time.monotonic() - self._start, 3)
