"""The suite command."""

from __future__ import annotations

import argparse
import os
import threading
from collections.abc import Sequence

from accel_testkit.command.arguments import build_parser
from accel_testkit.command.placement import find_placement, results_folder
from accel_testkit.command.recorder import EXPECTATION_VARIABLE, Recorder, new_report
from accel_testkit.command.signals import STOP_SIGNALS, complain, run_until_stopped
from accel_testkit.context import Run
from accel_testkit.errors import CannotRun, CommandError, Exit, UsageError
from accel_testkit.execution.cards import run_on_cards
from accel_testkit.execution.runner import Runner
from accel_testkit.execution.selection import Selection
from accel_testkit.execution.supervisor import Cancelled
from accel_testkit.node.devices import choose_device, worker_environment
from accel_testkit.node.launchers import Launch, find_launch
from accel_testkit.reports.comparison import Baseline
from accel_testkit.reports.folder import is_of_suite, locked, take_over, write_refusal
from accel_testkit.reports.known import read_known
from accel_testkit.reports.summary import tally
from accel_testkit.reports.terminal import Display, make_console, print_findings, print_summary
from accel_testkit.results import RESULTS_FILE, CaseResult, Report
from accel_testkit.suite import Suite
from accel_testkit.text import some_of

__all__ = ["STOP_SIGNALS", "run_suite"]


def run_suite(suite: Suite, argv: Sequence[str] | None = None) -> int:
    """Run a suite as its command line asks, and return the exit status."""
    arguments = build_parser(suite).parse_args(argv)
    for option in suite.options:
        if option.prints and getattr(arguments, option.key):
            print(option.prints())
            return Exit.PASSED
    return run_until_stopped(suite.name, lambda stop: _run(suite, arguments, stop))


def _run(suite: Suite, arguments: argparse.Namespace, stop: threading.Event) -> Exit:
    launch = find_launch(os.environ)
    if arguments.list:
        cases = _Command(suite, arguments, launch, stop).make_runner().list_cases()
        make_console().out("".join(f"{case.id}\n" for case in cases), end="")
        return Exit.PASSED
    out = results_folder(suite, arguments, launch)
    with locked(out):
        baseline = None
        try:
            baseline = take_over(out, is_of_suite(suite.name), arguments.baseline, [suite.name])
            command = _Command(suite, arguments, launch, stop)
        except CommandError as error:
            if not (out / RESULTS_FILE).exists():  # which would be another suite's
                write_refusal(suite.name, str(error), out, baseline)
            raise
        return command.run_cases(baseline)


class _Command:
    def __init__(
        self,
        suite: Suite,
        arguments: argparse.Namespace,
        launch: Launch | None,
        stop: threading.Event,
    ) -> None:
        self._suite = suite
        self._arguments = arguments
        self._stop = stop
        self._placement = find_placement(suite, arguments, launch)
        if arguments.pdb and len(self._placement.cards or ()) != 1:
            raise UsageError("--pdb takes one card")
        device, self._why = choose_device(arguments.device, suite.devices)
        self._run = Run(
            device=device,
            level=arguments.level,
            seed=arguments.seed,
            out=str(self._placement.out.absolute()),
            timeout=arguments.timeout,
            options={option.key: getattr(arguments, option.key) for option in suite.options},
            strict=bool(arguments.strict),
            pdb=bool(arguments.pdb),
            node=self._placement.node.index,
            nodes=self._placement.node.count,
        )
        self._known = [entry for path in arguments.known for entry in read_known(path)]
        self._shipped = [entry for path in suite.known(self._run) for entry in read_known(path)]
        self._selection = Selection(arguments.keyword, arguments.case, self._placement.shard)

    def make_runner(self) -> Runner:
        self._suite.prepare(self._run)
        simulator, cards = dict(self._suite.simulator), self._placement.cards
        if cards and max(cards) >= int(simulator.get("cards", 1)):
            simulator["cards"] = str(max(cards) + 1)
        environment = worker_environment(self._run.device, simulator)
        environment.pop(EXPECTATION_VARIABLE, None)
        return Runner(self._suite, self._run, self._selection, environment, self._stop)

    def run_cases(self, baseline: Baseline | None) -> Exit:
        suite, run, arguments = self._suite, self._run, self._arguments
        report = new_report(suite, run, self._why, self._placement)
        report.job = arguments.job or report.job
        report.expected.even_speed = report.expected.even_speed or arguments.fail_slow
        narrowed = any(option.narrows and option.is_given(run) for option in suite.options)
        report.filtered = self._selection.is_filtered or narrowed or run.pdb
        # Open MPI gives every rank a terminal, on which their progress bars would collide.
        with Display(live=not (run.pdb or report.is_rank)) as display:
            recorder = Recorder(suite, run, report, self._known, baseline, display, self._shipped)
            failure = self._run_on_cards(report, recorder)
            try:
                recorder.close()
            except CannotRun as error:  # the disk is full, but the summary can still be printed
                failure = error
                report.complete, report.error = False, str(error)
        if run.device == report.hardware and report.exit_status is not Exit.PASSED:
            print_findings(make_console(stderr=True), report.environment["doctor"]["findings"])
        if report.expected.suites:  # `qualify` gives the verdict
            make_console().print(f"{suite.name}: {tally(report)}")
        elif report.cases or not failure:
            print_summary(make_console(), report, self._placement.out)
        if failure and (failure.status is Exit.USAGE or not arguments.exit_zero):
            raise failure
        if failure:
            complain(suite.name, failure)
        return Exit.PASSED if arguments.exit_zero else report.exit_status

    def _run_on_cards(self, report: Report, recorder: Recorder) -> CommandError | None:
        """Return the error that ended the run early, if one did."""

        def on_result(case: CaseResult) -> None:
            recorder.on_result(case)
            if self._arguments.exit_first and case.verdict.failed:
                report.error = "stopped at the first failure"
                raise Cancelled

        placement = self._placement
        try:
            runner = self.make_runner()
            report.cards = placement.cards or placement.choose_cards(runner.count_cards())
            lost = run_on_cards(runner, report.cards, recorder.on_plan, on_result)
        except Cancelled:
            report.error = report.error or "interrupted"
        except CommandError as error:
            failure = error
            if isinstance(error, CannotRun) and self._arguments.device == "auto":
                failure = CannotRun(f"{error}\n(--device auto chose {report.device}: {self._why})")
            report.error = str(failure)
            return failure
        else:
            report.complete = not lost
            report.error = f"could not use card {some_of(lost)}" if lost else ""
        return None
