"""The suite command."""

from __future__ import annotations

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from accel_testkit.arguments import build_parser
from accel_testkit.context import Run
from accel_testkit.devices import choose_device, worker_environment
from accel_testkit.display import Display, printable
from accel_testkit.errors import CannotRun, CommandError, Exit
from accel_testkit.known import read_known
from accel_testkit.recorder import Recorder
from accel_testkit.results import CaseResult
from accel_testkit.runner import Runner
from accel_testkit.selection import Selection
from accel_testkit.suite import Suite
from accel_testkit.supervisor import Cancelled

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
            print(f"{suite.name}: {printable(str(error))}", file=sys.stderr)
            status = error.status
        except Cancelled:
            status = Exit.CANNOT_RUN
    return 128 + signals[0] if signals else status


def _run(suite: Suite, arguments: argparse.Namespace, stop: threading.Event) -> Exit:
    known = [entry for path in arguments.known for entry in read_known(path)]
    device, why = choose_device(arguments.device, suite.devices)
    run = Run(
        device=device,
        level=arguments.level,
        seed=arguments.seed,
        out=str(arguments.out.absolute()),
        timeout=arguments.timeout,
        options={option.key: getattr(arguments, option.key) for option in suite.options},
    )
    selection = Selection(arguments.keyword, arguments.case)

    def make_runner() -> Runner:
        suite.prepare(run)
        return Runner(suite, run, selection, worker_environment(device, suite.simulator), stop)

    if arguments.list:
        for case in make_runner().list_cases():
            print(case.id)
        return Exit.PASSED

    with Display() as display:
        recorder = Recorder(suite, run, why, known, display)
        report = recorder.report
        report.filtered = selection.is_filtered or any(
            option.narrows and run.options[option.key] for option in suite.options
        )

        def on_result(case: CaseResult) -> None:
            recorder.on_result(case)
            if arguments.exit_first and case.verdict.failed:
                raise Cancelled

        failure = None
        try:
            make_runner().run_cases(recorder.on_plan, on_result)
            report.complete = True
        except Cancelled:
            report.error = "interrupted" if stop.is_set() else "stopped at the first failure"
        except CommandError as error:
            failure = error
            if isinstance(error, CannotRun) and arguments.device == "auto":
                failure = CannotRun(f"{error}\n(--device auto chose {device}: {why})")
            report.error = str(failure)
        recorder.close()
    if report.cases or not failure:
        display.show_summary(report, Path(arguments.out))
    if failure:
        raise failure
    return report.status()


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
