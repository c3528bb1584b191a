"""The command: join the job, do this rank's work, and write the report if that falls to it."""

from __future__ import annotations

import argparse
import contextlib
import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from accel_testkit.command.arguments import expectation_of, take_node_name
from accel_testkit.command.placement import Placement, check_launcher_options
from accel_testkit.command.recorder import now
from accel_testkit.command.refusal import refuse
from accel_testkit.command.registry import installed_suites
from accel_testkit.command.suite_command import Order
from accel_testkit.errors import CannotRun, CommandError, Exit, FolderInUse
from accel_testkit.execution.supervisor import Cancelled
from accel_testkit.node.launchers import find_launch
from accel_testkit.node.names import expand_names
from accel_testkit.qualify.choice import Choice, choose
from accel_testkit.qualify.rank_work import RankWork
from accel_testkit.qualify.rendezvous import Rendezvous
from accel_testkit.qualify.suite_process import run_in_process
from accel_testkit.reports import folder
from accel_testkit.reports.loading import load_report, read_baseline
from accel_testkit.reports.merging import combine_runs_of_job
from accel_testkit.reports.metrics import write_report_metrics
from accel_testkit.reports.terminal import make_console, print_summary
from accel_testkit.results import DOCTOR, RESULTS_FILE, Expectation, Part, Report
from accel_testkit.verdict.known import read_known

NAME = "qualify"


def qualify(arguments: argparse.Namespace, stop: threading.Event) -> Exit:
    if arguments.list:
        return _list_cases(arguments, choose(arguments), stop)
    try:
        report = _Qualification(arguments, stop).run()
    except FolderInUse:
        raise
    except CommandError as error:
        refuse(NAME, str(error), arguments.out, folder.is_merged_report, arguments.baseline)
        raise
    # Only one rank gives the verdict. Open MPI would end the job if another exited with one.
    if report is None:
        return Exit.PASSED
    console = make_console()
    console.print(f"\n{report.suite}", style="bold")
    print_summary(console, report, arguments.out)
    if arguments.metrics:
        write_report_metrics(arguments.metrics, report)
    return Exit.PASSED if arguments.exit_zero else report.exit_status


class _Qualification:
    def __init__(self, arguments: argparse.Namespace, stop: threading.Event) -> None:
        """Bad input is refused before the first suite, not after an hour."""
        take_node_name(arguments)
        self._arguments, self._stop = arguments, stop
        self._launch = launch = find_launch(os.environ)
        self._rank = launch.rank if launch else Part(0, 1)
        check_launcher_options(arguments, launch)
        for path in arguments.known:
            read_known(path)
        self._choice = choose(arguments)
        if self._choice.obstacle and self._rank.count == 1:
            raise CannotRun(self._choice.obstacle)

    def run(self) -> Report | None:
        arguments, launch, choice = self._arguments, self._launch, self._choice
        key = launch.key if launch else ""
        meeting = Rendezvous(arguments.out, self._rank, key, arguments.wait, self._stop)
        with meeting.joined(self._open_job) as (token, baseline):
            self._baseline = Path(baseline) if baseline else None
            expected = replace(
                expectation_of(arguments),
                suites=[DOCTOR, *(suite.name for suite in choice.suites)],
                launched=now(),
                rehearsal=choice.is_rehearsal,
                node_names=[],
            )
            self._job = arguments.job or (launch and (launch.job or token)) or ""
            work = RankWork(arguments, launch, choice, expected, meeting, self._job, self._stop)
            failure = None
            try:
                work.run()
            except CommandError as error:
                failure = error
            except Cancelled:
                pass
            ranks = meeting.finish(self._write_interim_report)
            try:
                if failure and (ranks is None or failure.status is Exit.USAGE):
                    raise failure
                return None if ranks is None else self._write_report(ranks)
            finally:
                if ranks is not None:
                    meeting.close()

    def _open_job(self) -> tuple[str, str]:
        """A name for a job that has none, and where the baseline now lies."""
        out = self._arguments.out
        with folder.locked(out):
            baseline = folder.take_over(out, folder.is_merged_report, self._arguments.baseline)
            folder.write_refusal(NAME, "the run has not finished", out, baseline)
        read_baseline(baseline, installed_suites())
        return uuid.uuid4().hex[:12], str(baseline or "")

    def _write_interim_report(self, ranks: Sequence[int]) -> None:
        with contextlib.suppress(CommandError):
            self._write_report(ranks)

    def _write_report(self, ranks: Sequence[int]) -> Report:
        out = self._arguments.out
        folders = [f"rank-{rank}" for rank in ranks] if self._rank.count > 1 else [""]
        runs = _load_runs(out, folders, self._job)
        if not runs:
            raise CannotRun(f"no rank has left its results in {out}")
        baseline = read_baseline(self._baseline, installed_suites())
        report = combine_runs_of_job(runs, out, baseline, self._expectation(runs.values()))
        folder.write_or_rescue(report, out)
        return report

    def _expectation(self, runs: Collection[Report]) -> Expectation:
        expected = expectation_of(self._arguments)
        if not expected.node_names and self._launch and self._launch.node_list:
            with contextlib.suppress(ValueError):
                names = expand_names(self._launch.node_list)
                # If the nodes go by other names than Slurm's, its list tells nothing.
                if {run.node for run in runs} <= set(names):
                    expected.node_names = names
        return expected


def _load_runs(out: Path, rank_folders: Sequence[str], job: str) -> dict[Path, Report]:
    """Only the suites that each rank announced. It cleared their folders when it began."""
    runs: dict[Path, Report] = {}
    groups: dict[str, dict[str, list[Path]]] = {}
    for name in rank_folders:
        doctors = out / DOCTOR / name / RESULTS_FILE
        if not doctors.exists() or (doctor := load_report(doctors)).job != job:
            continue
        for suite in doctor.expected.suites:
            if suite not in groups:
                groups[suite] = defaultdict(list)
                for file in sorted((out / suite).glob(f"*/rank-*/{RESULTS_FILE}")):
                    groups[suite][file.parent.name].append(file)
            files = [out / suite / name / RESULTS_FILE, *groups[suite][name]]
            runs |= {file: load_report(file) for file in files if file.exists()}
    return runs


def _list_cases(arguments: argparse.Namespace, choice: Choice, stop: threading.Event) -> Exit:
    if choice.obstacle:
        raise CannotRun(choice.obstacle)
    for suite in choice.suites:
        make_console().print(f"\n{suite.name}", style="bold")
        # With no hardware, as on a login node, each suite lists the cases of its host form.
        device = "auto" if arguments.device == "auto" else choice.devices[suite.name]
        placement = Placement(arguments.out / suite.name, None, "", cards=[0])
        order = Order({**vars(arguments), "device": device}, placement, Expectation())
        if run_in_process(suite.name, order, os.environ, arguments.wait, stop):
            return Exit.CANNOT_RUN
    return Exit.PASSED
