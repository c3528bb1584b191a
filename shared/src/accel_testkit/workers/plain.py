"""What a worker does for its cases, done in pytest's own process. It gives no verdict on a node."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import pytest

from accel_testkit.command.arguments import build_parser
from accel_testkit.command.refusal import BadCommandLine
from accel_testkit.command.registry import load_suite
from accel_testkit.context import RUN_VARIABLE, Run, current_run
from accel_testkit.errors import CommandError, UsageError
from accel_testkit.execution.supervisor import WITHHELD
from accel_testkit.node.devices import choose_device, surrounding_simulator, worker_environment
from accel_testkit.node.doctor import examine
from accel_testkit.outcomes import CaseEnded, worker_is_retired
from accel_testkit.results import CaseResult, Verdict
from accel_testkit.stack import Stack
from accel_testkit.suite import Configuration
from accel_testkit.verdict.known import KnownFailure, find_entry, read_known
from accel_testkit.workers import cases, fixtures
from accel_testkit.workers.probe import probe_device


class PlainRun:
    def __init__(self, name: str, config: pytest.Config) -> None:
        self._known: list[KnownFailure] = []
        self._out = tempfile.mkdtemp(prefix=f"{name}-")
        try:
            self._suite = load_suite(name)
            self._enter(config)
        except (CommandError, BadCommandLine) as error:
            shutil.rmtree(self._out)
            raise pytest.UsageError(f"{name}: {error}") from None
        config.pluginmanager.register(fixtures)

    def _enter(self, config: pytest.Config) -> None:
        suite, given = self._suite, config.known_args_namespace
        words = ["--device", given.accel_device, "--level", given.accel_level]
        arguments = build_parser(suite).parse_args([*words, *shlex.split(given.accel_options)])
        if not isinstance(arguments.cards, list) or len(arguments.cards) != 1:
            raise UsageError("under pytest, --cards takes one card")
        device = choose_device(arguments.device, suite.devices)[0]
        if device == "sim" and not surrounding_simulator():
            raise UsageError("there is no NPU here: pass --acl-sim for a simulated one")
        run = Run(
            device,
            arguments.level,
            arguments.seed,
            self._out,
            arguments.timeout,
            {option.key: getattr(arguments, option.key) for option in suite.options},
            card=arguments.cards[0],
            strict=arguments.strict,
            pdb=given.usepdb or given.trace or given.capture == "no",
            stack=Stack(versions=examine(device, [suite.package]).versions),
        )
        suite.prepare(run)
        self._configurations = self._choose(list(suite.configurations(run)), given)
        chosen = next(iter(self._configurations), Configuration(""))
        os.environ.update({**worker_environment(device, suite.simulator), **chosen.environment})
        for name in [name for name in os.environ if WITHHELD.fullmatch(name)]:
            if not name.startswith("PYTEST_"):
                del os.environ[name]
        os.environ[RUN_VARIABLE] = replace(run, configuration=chosen.name).to_json()
        current_run.cache_clear()
        files = [*arguments.known, *([] if run.strict else suite.known(run))]
        self._known = [entry for path in files for entry in read_known(path)]

    @staticmethod
    def _choose(offered: list[Configuration], given: Any) -> list[Configuration]:
        """The one that is named, or that the id of a case holds, or else the first."""
        if name := given.accel_configuration:
            if named := [each for each in offered if each.name == name]:
                return named
            there_are = ", ".join(each.name for each in offered) or "none"
            raise UsageError(f"there is no configuration {name!r}; there are: {there_are}")
        ids = " ".join(given.file_or_dir)
        in_ids = [each for each in offered if re.search(rf"\[{re.escape(each.name)}[]-]", ids)]
        return (in_ids or offered)[:1]

    def pytest_report_header(self) -> str:
        run = current_run()
        settings = filter(None, (run.device, f"level {run.level}", run.configuration))
        return f"{self._suite.name}: {', '.join(settings)}. This gives no verdict on the node"

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        cases.parametrize(metafunc, self._configurations)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        yield
        is_named = any("::" in word for word in config.args)
        left_out = [
            item
            for item in items
            if (self._configurations and cases.configuration_of(item) is None)
            or not (is_named or current_run().reaches(cases.level_of(item)))
        ]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not session.items or session.config.option.collectonly:
            return
        run = current_run()
        try:
            facts = probe_device(run, open_card=True)
            for more in session.config.hook.pytest_accel_probe(run=run):
                facts |= more
        except CommandError as error:
            pytest.exit(f"{self._suite.name}: {error}", error.status)
        versions = run.stack.versions | facts.get("versions", {})
        facts |= {"versions": versions, "device": run.device, "suite": self._suite.name}
        self._known = [entry for entry in self._known if entry.applies_in(facts)]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and report.failed:
            result = CaseResult(fixtures.case_id(item), Verdict.FAIL)
            result.verdict, result.reason, result.log = cases.outcome_of(call.excinfo.value, report)
            if entry := find_entry(result, self._known):
                report.outcome, report.wasxfail = "skipped", entry.reason
            elif not result.verdict.failed:  # as its ranks found
                report.outcome, report.longrepr = "skipped", (str(item.path), 0, result.reason)
            elif isinstance(call.excinfo.value, CaseEnded):
                report.sections.append(("The ranks' stacks", result.log))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        outcome = yield
        if worker_is_retired() and nextitem:
            advice = f"the command {self._suite.name} would go on in a new process"
            item.session.shouldstop = f"{item.name} has left the device unusable; {advice}"
        return outcome

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus != pytest.ExitCode.TESTS_FAILED:  # or else it holds their artefacts
            shutil.rmtree(self._out, ignore_errors=True)
