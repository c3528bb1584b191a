"""The suite command."""

from __future__ import annotations

import argparse
import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from accel_testkit.command.arguments import build_parser, expectation_of, take_node_name
from accel_testkit.command.placement import STANDBY, Placement, find_placement, results_folder
from accel_testkit.command.recorder import Recorder, new_report
from accel_testkit.command.refusal import BadCommandLine, refuse, refuse_command_line
from accel_testkit.command.signals import complain, run_until_stopped
from accel_testkit.context import Run
from accel_testkit.errors import CannotRun, CommandError, Exit, UsageError
from accel_testkit.execution.cards import run_on_cards
from accel_testkit.execution.runner import Runner
from accel_testkit.execution.selection import Selection
from accel_testkit.execution.supervisor import Cancelled
from accel_testkit.node.devices import choose_device, worker_environment
from accel_testkit.node.doctor import examine
from accel_testkit.node.launchers import find_launch
from accel_testkit.reports.folder import is_of_suite, locked, take_over, write_refusal
from accel_testkit.reports.loading import read_baseline
from accel_testkit.reports.summary import tally
from accel_testkit.reports.terminal import Display, make_console, print_findings, print_summary
from accel_testkit.results import RESULTS_FILE, CaseResult, Expectation, Report
from accel_testkit.stack import Stack
from accel_testkit.suite import Suite
from accel_testkit.text import some_of
from accel_testkit.verdict.baseline import Baseline
from accel_testkit.verdict.known import read_known

_NODE_SETTINGS = ("soc", "cards", "cann", "driver")


@dataclass(frozen=True)
class Order:
    """What `qualify` asks of a suite."""

    options: dict[str, Any]
    """Its own, of which the suite takes those that it shares."""
    placement: Placement
    expected: Expectation
    stack: Stack = field(default_factory=Stack)


def run_suite(suite: Suite, argv: Sequence[str] | None = None) -> int:
    """Run a suite as its command line asks, and return the exit status."""
    words = sys.argv[1:] if argv is None else argv
    try:
        arguments = build_parser(suite).parse_args(words)
    except BadCommandLine as error:
        refuse_command_line(suite.name, error, words, Path("results", suite.name), is_suite=True)
        return Exit.USAGE
    for option in suite.options:
        if option.prints and getattr(arguments, option.key):
            print(option.prints())
            return Exit.PASSED
    return run_until_stopped(suite.name, lambda stop: _run_alone(suite, arguments, stop))


def run_order(suite: Suite, order: Order, stop: threading.Event) -> Exit:
    arguments = build_parser(suite).parse_args([])
    own = {option.key for option in suite.options}
    for name, value in order.options.items():
        if name in arguments and name not in own and value is not None:
            setattr(arguments, name, value)
    arguments.baseline, arguments.exit_zero = None, False  # those are for the whole
    return _run(suite, arguments, order, stop)


def _run_alone(suite: Suite, arguments: argparse.Namespace, stop: threading.Event) -> Exit:
    take_node_name(arguments)
    launch = None
    try:
        launch = find_launch(os.environ)
        placement = find_placement(suite, arguments, launch)
    except CommandError as error:
        out = results_folder(suite, arguments, launch)
        refuse(suite.name, str(error), out, is_of_suite(suite.name), arguments.baseline)
        raise
    return _run(suite, arguments, Order({}, placement, expectation_of(arguments)), stop)


def _run(suite: Suite, arguments: argparse.Namespace, order: Order, stop: threading.Event) -> Exit:
    if arguments.list:
        cases = _Command(suite, arguments, order, stop).make_runner().list_cases()
        make_console().out("".join(f"{case.id}\n" for case in cases), end="")
        return Exit.PASSED
    out = order.placement.out
    with locked(out):
        kept = None
        try:
            kept = take_over(out, is_of_suite(suite.name), arguments.baseline)
            baseline = read_baseline(kept, [suite.name])
            command = _Command(suite, arguments, order, stop)
        except CommandError as error:
            if not (out / RESULTS_FILE).exists():  # which would be another suite's
                write_refusal(suite.name, str(error), out, kept)
            raise
        return command.run_cases(baseline)


class _Command:
    def __init__(
        self,
        suite: Suite,
        arguments: argparse.Namespace,
        order: Order,
        stop: threading.Event,
    ) -> None:
        self._suite = suite
        self._arguments = arguments
        self._stop = stop
        self._placement, self._expected = order.placement, order.expected
        if arguments.pdb and len(self._placement.cards or ()) != 1:
            raise UsageError("--pdb takes one card")
        device, self._why = choose_device(arguments.device, suite.devices)
        self._diagnosis = examine(device, packages=[suite.package])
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
            stack=replace(order.stack, versions=order.stack.versions | self._diagnosis.versions),
        )
        self._known = [entry for path in arguments.known for entry in read_known(path)]
        self._shipped = [entry for path in suite.known(self._run) for entry in read_known(path)]
        self._selection = Selection(
            arguments.keyword, arguments.case, self._placement.shard, bool(self._placement.span)
        )

    def make_runner(self) -> Runner:
        self._suite.prepare(self._run)
        simulator, cards = dict(self._suite.simulator), self._placement.cards
        if cards and max(cards) >= int(simulator.get("cards", 1)):
            simulator["cards"] = str(max(cards) + 1)
        if self._expected.rehearsal:  # every suite sees the same node, not one of its choosing
            simulator = {key: each for key, each in simulator.items() if key not in _NODE_SETTINGS}
        environment = worker_environment(self._run.device, simulator)
        return Runner(self._suite, self._run, self._selection, environment, self._stop)

    def run_cases(self, baseline: Baseline | None) -> Exit:
        suite, run, arguments = self._suite, self._run, self._arguments
        report = new_report(suite, run, self._why, self._diagnosis, self._placement, self._expected)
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
        if failure and failure.status is Exit.USAGE:
            raise failure
        if failure:
            complain(suite.name, failure)
        if arguments.exit_zero:
            return Exit.PASSED
        return report.exit_status or (failure.status if failure else Exit.PASSED)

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
            cards = [] if placement.span == STANDBY else placement.cards
            if cards is None:
                cards = placement.choose_cards(runner.count_cards())
            recorder.on_cards(cards)
            report.spans_nodes = runner.could_span_nodes()
            lost = run_on_cards(runner, cards, recorder.on_plan, on_result)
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
            numbers = (report.cards[cards.index(card)] for card in lost)
            report.error = f"could not use card {some_of(numbers)}" if lost else ""
        return None
