"""`pytest --acl-sim`. pytest loads this in every project, so it does nothing unless asked."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from acl_sim.activation import activate, is_active
from acl_sim.check.findings import KINDS, Collector, Finding
from acl_sim.check.settling import settle
from acl_sim.check.suppressions import Suppressions
from acl_sim.errors import SimulatorError
from acl_sim.settings import SETTINGS, chosen_settings, runtime_variables

MARKERS = (
    "acl_sim_expect(kind): under --acl-sim-check, fail unless the test has a finding of this kind",
    "acl_sim_ignore(*kinds): under --acl-sim-check, pass despite such findings, or despite any",
)
USED_SUPPRESSIONS = "acl_sim_used_suppressions"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("acl-sim", "simulated Ascend NPUs")
    group.addoption("--acl-sim", action="store_true", help="run the tests on simulated cards")
    parser.addini("acl_sim", "run the tests on simulated cards", type="bool")
    for name, setting in SETTINGS.items():
        flag = f"--acl-sim-{name.replace('_', '-')}"
        if setting.metavar:
            group.addoption(flag, metavar=setting.metavar, help=setting.help)
            parser.addini(f"acl_sim_{name}", setting.help)
        else:
            group.addoption(flag, action="store_true", help=setting.help)
            parser.addini(f"acl_sim_{name}", setting.help, type="bool")


def _requested_settings(config: pytest.Config) -> dict[str, str] | None:
    """None if the simulator is not wanted."""
    options = vars(config.known_args_namespace)
    if not (options.get("acl_sim") or options.get("acl_sim_check") or config.getini("acl_sim")):
        return None
    settings = {}
    for name, setting in SETTINGS.items():
        given, configured = options.get(f"acl_sim_{name}"), config.getini(f"acl_sim_{name}")
        if configured and setting.metavar == "FILE" and config.inipath:
            configured = config.inipath.parent / configured
        if given or configured:
            settings[name] = str(given or configured) if setting.metavar else "1"
    return settings


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The loader reads LD_LIBRARY_PATH only at the start of a process, so Python starts again."""
    settings = _requested_settings(early_config)
    if settings is None:
        return
    try:
        variables = runtime_variables({**chosen_settings(os.environ), **settings})
        if is_active(os.environ) and variables.items() <= os.environ.items():
            return
        if capture := early_config.pluginmanager.getplugin("capturemanager"):
            capture.stop_global_capturing()
        environment = activate({**os.environ, **variables})
    except SimulatorError as error:
        raise pytest.UsageError(f"acl-sim: {error}") from None
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if _requested_settings(config) is not None:
        config.pluginmanager.register(SimulatedRun(config), "acl-sim-run")


class SimulatedRun:
    """Runs each test's queued work before the test ends, and gives the test its findings."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.settings = chosen_settings(os.environ)
        self.is_checking = self.settings.get("check") == "1"
        self.suppressions = Suppressions(self.settings.get("suppress"))
        self.collector = Collector()
        config.add_cleanup(self.collector.close)
        os.environ.update(self.collector.environment)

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
        if (findings := self.take_findings()) and report.passed:
            report.outcome, report.longrepr = "failed", _describe(findings)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """A fixture's work may still be queued when the test starts, so it counts as the test's."""
        yield from self._judge(item, "call", expected=_marked_kinds(item, "acl_sim_expect"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        yield from self._judge(item, "teardown", expected=set())

    def _judge(self, item: pytest.Item, phase: str, expected: set[str]) -> Generator[None]:
        accepted = _marked_kinds(item, "acl_sim_ignore") | _marked_kinds(item, "acl_sim_expect")
        try:
            yield
        except BaseException as error:
            findings = self.take_findings()
            if not any(each.kind not in accepted for each in findings):
                raise
            if not isinstance(error, Exception):  # a skip, or an interruption
                item.add_report_section(phase, "acl-sim", _describe(findings))
                raise
            pytest.fail(f"{_describe(findings)}\n\nThe test itself then failed: {error!r}")
        findings = self.take_findings()
        if unexpected := [each for each in findings if each.kind not in accepted]:
            pytest.fail(_describe(unexpected), pytrace=False)
        if self.is_checking and expected and not findings:
            pytest.fail(f"acl-sim: expected {' or '.join(sorted(expected))}, but found nothing")

    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput[USED_SUPPRESSIONS] = sorted(self.suppressions.used)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.suppressions.used.update(getattr(node, "workeroutput", {}).get(USED_SUPPRESSIONS, ()))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.is_checking:
            for entry in self.suppressions.stale():
                terminalreporter.write_line(f"acl-sim: stale suppression: {entry}", yellow=True)


def _marked_kinds(item: pytest.Item, name: str) -> set[str]:
    kinds = {kind for marker in item.iter_markers(name) for kind in marker.args or KINDS}
    if unknown := kinds.difference(KINDS):
        pytest.fail(f"{name}: {min(unknown)!r} is not one of {', '.join(KINDS)}", pytrace=False)
    return kinds


def _describe(findings: list[Finding]) -> str:
    return "\n".join(f"acl-sim: {finding.text}" for finding in findings)
