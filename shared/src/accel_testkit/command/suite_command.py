"""The suite command."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

from accel_testkit.command.arguments import build_parser
from accel_testkit.command.placement import take_share
from accel_testkit.command.recorder import Recorder, new_report
from accel_testkit.context import Run
from accel_testkit.errors import CannotRun, CommandError, Exit
from accel_testkit.execution.cards import run_on_cards
from accel_testkit.execution.runner import Runner
from accel_testkit.execution.selection import Selection
from accel_testkit.execution.supervisor import Cancelled
from accel_testkit.node.devices import choose_device, worker_environment
from accel_testkit.node.launchers import find_launch
from accel_testkit.reports.comparison import read_baseline
from accel_testkit.reports.known import read_known
from accel_testkit.reports.terminal import Display, make_console, print_findings, print_summary
from accel_testkit.results import CaseResult
from accel_testkit.suite import Suite
from accel_testkit.text import printable, some_of

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_suite(suite: Suite, argv: Sequence[str] | None = None) -> int:
    """Run a suite as its command line asks, and return the exit status."""
    arguments = build_parser(suite).parse_args(argv)
    for option in suite.options:
        if option.prints and getattr(arguments, option.key):
            print(option.prints())
            return Exit.PASSED
    stop = threading.Event()
    with _stopping_on_signals(stop) as signals:
        try:
            status = _run(suite, arguments, stop)
        except CommandError as error:
            _complain(suite, error)
            status = error.status
        except Cancelled:
            status = Exit.CANNOT_RUN
    return 128 + signals[0] if signals else status


def _run(suite: Suite, arguments: argparse.Namespace, stop: threading.Event) -> Exit:
    share = take_share(suite, arguments, find_launch(os.environ))
    baseline = read_baseline(arguments.baseline, [suite.name])
    device, why = choose_device(arguments.device, suite.devices)
    run = Run(
        device=device,
        level=arguments.level,
        seed=arguments.seed,
        out=str(share.out.absolute()),
        timeout=arguments.timeout,
        options={option.key: getattr(arguments, option.key) for option in suite.options},
        strict=bool(arguments.strict),
    )
    known = [entry for path in arguments.known for entry in read_known(path)]
    shipped = [entry for path in suite.known(run) for entry in read_known(path)]
    selection = Selection(arguments.keyword, arguments.case, share.shard)

    def make_runner() -> Runner:
        suite.prepare(run)
        simulator = dict(suite.simulator)
        if share.cards and max(share.cards) >= int(simulator.get("cards", 1)):
            simulator["cards"] = str(max(share.cards) + 1)
        return Runner(suite, run, selection, worker_environment(device, simulator), stop)

    if arguments.list:
        make_console().out("".join(f"{case.id}\n" for case in make_runner().list_cases()), end="")
        return Exit.PASSED

    report = new_report(suite, run, why, share)
    report.filtered = selection.is_filtered or any(
        option.narrows and option.is_given(run) for option in suite.options
    )
    with Display() as display:
        recorder = Recorder(suite, run, report, known, baseline, display, shipped)

        def on_result(case: CaseResult) -> None:
            recorder.on_result(case)
            if arguments.exit_first and case.verdict.failed:
                report.error = "stopped at the first failure"
                raise Cancelled

        failure = None
        try:
            runner = make_runner()
            report.cards = share.cards or list(range(runner.count_cards()))
            lost = run_on_cards(runner, report.cards, recorder.on_plan, on_result)
            report.complete = not lost
            report.error = f"could not use card {some_of(lost)}" if lost else ""
        except Cancelled:
            report.error = report.error or "interrupted"
        except CommandError as error:
            failure = error
            if isinstance(error, CannotRun) and arguments.device == "auto":
                failure = CannotRun(f"{error}\n(--device auto chose {device}: {why})")
            report.error = str(failure)
        recorder.close()
    if device == report.hardware and report.status() is not Exit.PASSED:
        print_findings(make_console(stderr=True), report.environment["doctor"]["findings"])
    if report.cases or not failure:
        print_summary(make_console(), report, share.out)
    if failure and (failure.status is Exit.USAGE or not arguments.exit_zero):
        raise failure
    if failure:
        _complain(suite, failure)
    return Exit.PASSED if arguments.exit_zero else report.status()


def _complain(suite: Suite, error: CommandError) -> None:
    print(f"{suite.name}: {printable(str(error))}", file=sys.stderr)


@contextlib.contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[list[int]]:
    """Signals only set a flag, so that none can land in the middle of cleaning up."""
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        received.append(number)
        stop.set()

    previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in previous.items():
        if number != signal.SIGHUP or handler != signal.SIG_IGN:  # respect nohup
            signal.signal(number, handle)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
