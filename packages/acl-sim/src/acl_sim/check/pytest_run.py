"""A pytest run on simulated cards, in which every finding fails the test that has it."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from acl_sim.check.findings import KINDS, VARIABLE, Collector, Finding
from acl_sim.check.settling import settle
from acl_sim.check.suppressions import Suppressions
from acl_sim.settings import chosen_settings, is_checking

# What an xdist worker hands back.
USED_SUPPRESSIONS = "acl_sim_used_suppressions"
LATE_FINDINGS = "acl_sim_late_findings"


class SimulatedRun:
    """Runs each test's queued work before the test ends, and gives the test its findings."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.settings = chosen_settings(os.environ)
        self.is_checking = is_checking(os.environ)
        self.suppressions = Suppressions(self.settings.get("suppress"))
        self.late_findings: list[str] = []
        """Those that came after the last test's report."""
        self.collector = Collector()
        config.add_cleanup(self.collector.close)
        environment = pytest.MonkeyPatch()
        environment.setenv(VARIABLE, self.collector.environment[VARIABLE])
        config.add_cleanup(environment.undo)

    def pytest_report_header(self) -> str:
        cards, chip = self.settings.get("cards", "1"), os.environ["ACL_SIM_CHIP_NAME"]
        return f"acl-sim: SIMULATED {chip}, cards: {cards}, check: {self.is_checking}"

    def take_findings(self) -> list[Finding]:
        settle()
        return [each for each in self.collector.take() if not self.suppressions.reason_for(each)]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        _fail(report, [each.text for each in self.take_findings()])
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for name in ("acl_sim_expect", "acl_sim_ignore"):
            if unknown := _marked_kinds(item, name).difference(KINDS):
                message = f"{name}: {unknown.pop()!r} is not one of {', '.join(KINDS)}"
                pytest.fail(message, pytrace=False)

    # Outermost, so that it has the last word over a skip and an expected failure.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # A fixture's work may still be queued when the test starts, so it counts as the test's.
        if report.when == "setup" and report.passed:
            return report
        findings = self.take_findings()
        accepted = _marked_kinds(item, "acl_sim_ignore") | _marked_kinds(item, "acl_sim_expect")
        objections = [each.text for each in findings if each.kind not in accepted]
        was_skipped = report.skipped and not hasattr(report, "wasxfail")
        if self.is_checking and report.when == "call" and not was_skipped:
            objections += _unmet_expectations(item, {each.kind for each in findings})
        _fail(report, objections)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.late_findings += [each.text for each in self.take_findings()]
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput[USED_SUPPRESSIONS] = sorted(self.suppressions.used)
            self.config.workeroutput[LATE_FINDINGS] = self.late_findings
        elif self.late_findings and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        self.suppressions.used.update(output.get(USED_SUPPRESSIONS, ()))
        self.late_findings += output.get(LATE_FINDINGS, ())

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for text in self.late_findings:
            terminalreporter.write_line(f"acl-sim: {text}", red=True)
        if self.is_checking:
            for entry in self.suppressions.stale():
                terminalreporter.write_line(f"acl-sim: stale suppression: {entry}", yellow=True)


def _marked_kinds(item: pytest.Item, name: str) -> set[str]:
    return {kind for marker in item.iter_markers(name) for kind in marker.args or KINDS}


def _unmet_expectations(item: pytest.Item, found: set[str]) -> list[str]:
    """A marker that names no kind expects any."""
    markers = list(item.iter_markers("acl_sim_expect"))
    missing = sorted({kind for marker in markers for kind in marker.args} - found)
    if not missing and (found or not markers):
        return []
    expected, seen = " and ".join(missing), " and ".join(sorted(found))
    return [f"expected {expected or 'a finding'}, but found {seen or 'nothing'}"]


def _fail(report: pytest.TestReport | pytest.CollectReport, objections: list[str]) -> None:
    if not objections:
        return
    text = "\n".join(f"acl-sim: {each}" for each in objections)
    if report.longrepr:
        text += f"\n\nThe test itself {report.outcome}:\n{report.longreprtext}"
    report.outcome, report.longrepr = "failed", text
    vars(report).pop("wasxfail", None)
