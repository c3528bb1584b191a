"""The worker process: collects with pytest, then runs the cases that it is sent, one by one."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import sys
import time
from collections.abc import Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest

from accel_testkit.context import current_run
from accel_testkit.errors import CannotRun, CommandError, UsageError
from accel_testkit.outcomes import retire_worker, worker_is_retired
from accel_testkit.results import CaseResult, Verdict
from accel_testkit.workers import cases, fixtures
from accel_testkit.workers.probe import probe_device, require_card
from accel_testkit.workers.protocol import DUMP_STACKS, AllowTime, Assignment, Case, Ready


class Service:
    """The pytest plugin that replaces the test loop with the supervisor's requests."""

    def __init__(self, channel: Connection, assignment: Assignment) -> None:
        self.channel = channel
        self.assignment = assignment
        self.environment: dict[str, Any] = {}
        self.collected: list[pytest.Item] = []
        self.result = CaseResult("", Verdict.PASS)

    def refuse(self, error: CommandError) -> None:
        self.channel.send(error)
        pytest.exit(str(error))

    def pytest_accel_allow_time(self, seconds: float) -> None:
        self.channel.send(AllowTime(seconds))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if self.assignment.probe == "nothing":
            return
        run = current_run()
        try:
            self.environment = probe_device(run, open_card=self.assignment.probe == "card")
            for facts in session.config.hook.pytest_accel_probe(run=run):
                self.environment |= facts
            if run.card:
                require_card(run.card, self.environment["cards"])
        except CommandError as error:
            self.refuse(error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        cases.parametrize(metafunc, self.assignment.configurations)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any], report: Any) -> None:
        if call.when == "collect" and call.excinfo:
            error = call.excinfo.value
            if not isinstance(error, CommandError):
                error = CannotRun(f"cannot load {report.nodeid}:\n{report.longreprtext}")
            self.refuse(error)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        self.collected = list(items)
        try:
            yield
        except pytest.UsageError as error:
            self.refuse(UsageError(str(error)))

    def describe(self, item: pytest.Item, matches_keyword: bool) -> Case | None:
        configuration = cases.configuration_of(item)
        if self.assignment.configurations and configuration is None:
            return None
        return Case(item.nodeid, configuration or "", cases.level_of(item), matches_keyword)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        gc.freeze()
        gc.enable()
        matching = set(session.items)
        found = (self.describe(item, item in matching) for item in self.collected)
        self.channel.send(Ready([case for case in found if case], self.environment))
        items = {item.nodeid: item for item in self.collected}
        while request := self.channel.recv():
            case_id, next_id = request
            result = self.run_case(items[case_id], items.get(next_id))
            self.channel.send((result, worker_is_retired()))
        return True

    def run_case(self, item: pytest.Item, following: pytest.Item | None) -> CaseResult:
        run = current_run()
        result = self.result = CaseResult(item.nodeid, Verdict.PASS)
        start = time.perf_counter()
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        except pytest.exit.Exception:
            if not run.pdb:
                raise
            retire_worker()
            if not result.verdict.failed:
                result.verdict, result.reason = Verdict.FAIL, "the debugger was quit"
        result.seconds = round(time.perf_counter() - start, 6)
        result.facts = json.loads(json.dumps(item.stash.get(fixtures.FACTS, {}), default=str))
        folder = fixtures.artefact_folder(run, fixtures.case_id(item))
        if "artefacts" in getattr(item, "fixturenames", ()) and folder.exists():
            files = sorted(path for path in folder.rglob("*") if path.is_file())
            result.artefacts = [str(path.relative_to(run.out)) for path in files]
            if not any(folder.iterdir()):
                folder.rmdir()
        sys.stdout.flush()
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # The first failure is the cause; later ones come from cleaning up after it.
        if call.excinfo is None or self.result.verdict.failed:
            return report
        result = self.result
        result.verdict, result.reason, result.log = cases.outcome_of(call.excinfo.value, report)
        return report


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    channel = Connection(descriptor)
    faulthandler.enable()
    faulthandler.register(DUMP_STACKS)
    assignment: Assignment = channel.recv()
    arguments = [
        str(assignment.cases),
        f"--rootdir={assignment.cases}",
        f"--confcutdir={assignment.cases}",
        f"--config-file={Path(__file__).with_name('pytest.ini')}",
        "-pno:logging",  # a handler on torch's trace log makes it dump every graph
        f"--basetemp={assignment.scratch}/cases",
        f"-k={assignment.keyword}",
    ]
    if current_run().pdb:
        arguments.append("--pdb")
    status = pytest.main(arguments, plugins=[fixtures, Service(channel, assignment)])
    sys.exit(0 if status == pytest.ExitCode.TESTS_FAILED else status)
