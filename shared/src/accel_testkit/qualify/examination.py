"""What `qualify` learns of a node apart from the suites: its installation, stack and health."""

from __future__ import annotations

import contextlib
import threading
from dataclasses import asdict
from pathlib import Path

from accel_testkit.context import Run
from accel_testkit.errors import CannotRun
from accel_testkit.execution.supervisor import START_UP_SECONDS, Worker
from accel_testkit.node.devices import HARDWARE_SIGNS, hardware_sign, worker_environment
from accel_testkit.node.doctor import examine
from accel_testkit.node.health.reader import read_cards
from accel_testkit.node.health.readings import NodeReading
from accel_testkit.node.health.rules import findings_of, findings_of_growth, remarks_on
from accel_testkit.reports.terminal import make_console, print_findings
from accel_testkit.results import DOCTOR, CaseResult, HealthFinding, Report, Verdict
from accel_testkit.stack import Stack


class Examination:
    """It fills in the doctor's run."""

    def __init__(self, report: Report, device: str, stop: threading.Event) -> None:
        self._report = report
        self._device = device
        self._stop = stop
        self._before: NodeReading | None = None

    def before(self, out: Path) -> Stack:
        report, diagnosis = self._report, examine()
        facts = asdict(diagnosis)
        print_findings(make_console(), facts["findings"])
        self._read_health()
        problems = [each for each in diagnosis.findings if each.severity == "problem"]
        # A problem with one card is that card's, and not the installation's.
        sick = {each.card for each in report.health if each.state == "faulty"}
        report.health += [
            HealthFinding(each.card, "installation", "faulty", each.what, each.mend)
            for each in problems
            if each.card is not None and each.card not in sick
        ]
        problems = [each for each in problems if each.card is None]
        case = CaseResult("installation", Verdict.FAIL if problems else Verdict.PASS)
        case.reason = "\n".join(f"{each.what}. Fix: {each.mend}" for each in problems)
        case.suite, case.node, case.area = DOCTOR, report.node, "installation"
        case.repro = "accel-testkit doctor"
        report.cases, report.planned = [case], 1
        report.environment |= {"versions": diagnosis.versions, "doctor": facts}
        return Stack(*self._probe(out), diagnosis.versions)

    def after(self) -> None:
        if not self._before or self._before.failure:
            return
        before, after = self._before, read_cards(self._before.hardware)
        said = {(each.card, each.rule) for each in self._report.health}
        found = [*findings_of_growth(before, after), *findings_of(after, busy=True)]
        self._report.health += [each for each in found if (each.card, each.rule) not in said]
        self._report.warnings += remarks_on(after, before)

    def _read_health(self) -> None:
        hardware = "npu" if self._device == "sim" else self._device
        # With no sign of a driver no suite can use a card, and each says so.
        if hardware in HARDWARE_SIGNS and hardware_sign(hardware):
            self._before = read_cards(hardware)
            self._report.health = findings_of(self._before)

    def _probe(self, out: Path) -> tuple[str, int]:
        """The chip and the count of cards, from torch: npu-smi does not give every chip's name."""
        if self._device not in ("npu", "sim"):
            return "", 0
        run = Run(self._device, "quick", 0, str(out), START_UP_SECONDS)
        # If the first card does not open, every suite applies, and says what is wrong.
        with (
            contextlib.suppress(CannotRun),
            Worker(run, worker_environment(self._device, {}), self._stop) as worker,
        ):
            found = worker.start(Path(__file__).parent, [], "", "card").environment
            return found["chip"], found["cards"]
        return "", 0
