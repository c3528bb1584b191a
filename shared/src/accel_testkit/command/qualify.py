"""`accel-testkit qualify`: the doctor, every suite and every card, in one report."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from accel_testkit.command.arguments import expectation_of
from accel_testkit.command.placement import check_launcher_options, folder_of_rank
from accel_testkit.command.recorder import EXPECTATION_VARIABLE, now
from accel_testkit.command.registry import command_of, installed_suites, load_suite
from accel_testkit.command.rendezvous import POLL_SECONDS, Rendezvous
from accel_testkit.errors import CannotRun, CommandError, Exit, UsageError
from accel_testkit.node.devices import HARDWARE_SIGNS, hardware_sign, surrounding_simulator
from accel_testkit.node.doctor import examine
from accel_testkit.node.launchers import Launch, find_launch
from accel_testkit.node.processes import ProcessTree
from accel_testkit.reports import folder
from accel_testkit.reports.known import read_known
from accel_testkit.reports.merging import combine_files, is_merged_report
from accel_testkit.reports.terminal import make_console, print_findings, print_summary
from accel_testkit.results import DOCTOR, RESULTS_FILE, CaseResult, Expectation, Report, Verdict
from accel_testkit.suite import Suite

NAME = "qualify"


def qualify(arguments: argparse.Namespace, stop: threading.Event) -> Exit:
    launch = find_launch(os.environ)
    rendezvous = Rendezvous(arguments.out, arguments.wait, stop)
    if arguments.list:
        return _prepare(arguments, launch, stop).list_cases()
    if launch and launch.rank.index > 0:
        # Rank 0 gives the verdict. Open MPI would end the job if another rank exited with one.
        job = _prepare(arguments, launch, stop)
        job.set_earlier_results_aside()
        with rendezvous.following(launch.rank.index):
            job.run()
        return Exit.PASSED
    out = arguments.out
    with folder.locked(out):
        baseline = folder.take_over(out, is_merged_report, arguments.baseline, installed_suites())
        folder.write_refusal(NAME, "the run has not finished", out, baseline)
        try:
            job = _prepare(arguments, launch, stop)
            job.set_earlier_results_aside()
            with rendezvous.leading():
                job.run()
                ranks = rendezvous.wait_for_ranks(launch.rank.count if launch else 1)
            report = combine_files(job.results_of(ranks), out, baseline, job.expected)
        except CommandError as error:
            folder.write_refusal(NAME, str(error), out, baseline)
            raise
        folder.write_or_rescue(report, out)
    console = make_console()
    console.print(f"\n{report.suite}", style="bold")
    print_summary(console, report, out)
    return Exit.PASSED if arguments.exit_zero else report.exit_status


def _prepare(arguments: argparse.Namespace, launch: Launch | None, stop: threading.Event) -> _Job:
    """Bad input is refused before the first suite, not after an hour."""
    check_launcher_options(arguments, launch)
    for path in arguments.known:
        read_known(path)
    hardware = _find_hardware(arguments.device)
    suites = [load_suite(name) for name in arguments.suites or installed_suites()]
    if arguments.device != "auto":
        lacking = [suite for suite in suites if arguments.device not in suite.devices]
        if lacking and arguments.suites:
            raise UsageError(f"{lacking[0].name} has no --device {arguments.device}")
        suites = [suite for suite in suites if suite not in lacking]
    elif hardware and not arguments.suites:
        suites = [suite for suite in suites if suite.devices[0] in hardware]
    if not suites:
        raise CannotRun(f"no suite for {' or '.join(hardware) or 'this machine'} is installed")
    if arguments.case and len(suites) > 1:
        raise UsageError("--case names a case of one suite: choose that suite with --suites")
    expected = expectation_of(arguments)
    expected.suites = [DOCTOR, *(suite.name for suite in suites)]
    expected.launched = now()
    return _Job(arguments, launch, suites, hardware, expected, stop)


def _find_hardware(device: str) -> list[str]:
    if device != "auto":
        return [device] if device in HARDWARE_SIGNS else []
    # The simulator sets the variables that are signs of an NPU.
    simulated = ["npu"] if surrounding_simulator() else []
    return [kind for kind in HARDWARE_SIGNS if kind not in simulated and hardware_sign(kind)]


@dataclass
class _Job:
    """This rank's part of a qualification."""

    arguments: argparse.Namespace
    launch: Launch | None
    suites: list[Suite]
    hardware: list[str]
    expected: Expectation
    stop: threading.Event

    @property
    def has_ranks(self) -> bool:
        return self.launch is not None and self.launch.rank.count > 1

    def results_of(self, ranks: Sequence[int]) -> list[Path]:
        folders = [self.arguments.out / name for name in self.expected.suites]
        if self.has_ranks:
            folders = [each / f"rank-{rank}" for each in folders for rank in ranks]
        return [each / RESULTS_FILE for each in folders if (each / RESULTS_FILE).exists()]

    def set_earlier_results_aside(self) -> None:
        for name in self.expected.suites:
            with folder.locked(self._folder(name)):
                folder.take_over(self._folder(name), folder.is_of_suite(name))

    def run(self) -> None:
        self._announce(DOCTOR)
        folder.write_reports(self._examine_node(), self._folder(DOCTOR))
        for suite in self.suites:
            if self.stop.is_set():
                return
            self._announce(suite.name)
            status = self._run_suite(suite)
            if status == Exit.USAGE:
                raise UsageError(f"{suite.name} refused to run; its message is above")
            if self.arguments.exit_first and status == Exit.FAILED:
                return

    def list_cases(self) -> Exit:
        for suite in self.suites:
            self._announce(suite.name)
            if self._run_suite(suite, "--list"):
                return Exit.CANNOT_RUN
        return Exit.PASSED

    def _folder(self, suite: str) -> Path:
        return folder_of_rank(self.arguments.out / suite, self.launch)

    def _announce(self, name: str) -> None:
        steps = self.expected.suites
        rank = f" on rank {self.launch.rank.index}" if self.launch and self.has_ranks else ""
        make_console().print(f"\n[{steps.index(name) + 1}/{len(steps)}] {name}{rank}", style="bold")

    def _examine_node(self) -> Report:
        """The doctor's findings as a run, which also records what this node is going to run."""
        diagnosis = examine()
        facts = asdict(diagnosis)
        print_findings(make_console(), facts["findings"])
        problems = [each for each in diagnosis.findings if each.severity == "problem"]
        case = CaseResult("installation", Verdict.FAIL if problems else Verdict.PASS)
        case.reason = "\n".join(f"{each.what}. Fix: {each.fix}" for each in problems)
        case.suite, case.node, case.area = DOCTOR, diagnosis.node, "installation"
        case.repro = "accel-testkit doctor"
        hardware = self.hardware[0] if self.hardware else self.suites[0].devices[0]
        return Report(
            DOCTOR,
            {
                "device": hardware if self.hardware else "cpu",
                "simulated": False,
                "node": diagnosis.node,
                "versions": diagnosis.versions,
                "doctor": facts,
            },
            level=self.arguments.level,
            seed=self.arguments.seed,
            started=self.expected.launched,
            planned=1,
            complete=True,
            cases=[case],
            hardware=hardware,
            rank=self.launch.rank if self.launch else None,
            job=self.arguments.job or (self.launch.job if self.launch else ""),
            expected=self.expected,
            per_card=False,
        )

    def _run_suite(self, suite: Suite, *more: str) -> int:
        """In a process of its own, so that no suite can take the others down."""
        command = [*command_of(suite), *self._options(suite), *more]
        environment = {**os.environ, EXPECTATION_VARIABLE: json.dumps(asdict(self.expected))}
        tree = ProcessTree(command, environment, sys.stdout.buffer)
        try:
            while tree.root.poll() is None and not self.stop.is_set():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    tree.root.wait(POLL_SECONDS)
            tree.root.terminate()
            return tree.root.wait()
        finally:
            tree.kill()

    def _options(self, suite: Suite) -> list[str]:
        given = self.arguments
        cards = given.cards if isinstance(given.cards, str) else ",".join(map(str, given.cards))
        shard = given.shard
        if shard and shard != "auto":
            shard = f"{shard.index}/{shard.count}"
        values = {
            "--out": given.out / suite.name,
            "--device": given.device,
            "--level": given.level,
            "--seed": given.seed,
            "--timeout": given.timeout,
            "--cards": cards if self._goes_card_by_card(suite) else None,
            "--shard": shard,
            "--job": given.job,
        }
        words = [f"{flag}={value}" for flag, value in values.items() if value is not None]
        words += [f"--known={path}" for path in given.known]
        words += [f"--case={name}" for name in given.case]
        if given.keyword:
            words.append(f"-k={given.keyword}")
        switches = {"-x": given.exit_first, "--strict": given.strict}
        return words + [flag for flag, is_given in switches.items() if is_given]

    def _goes_card_by_card(self, suite: Suite) -> bool:
        """A host form has no cards, and simulated ones differ only if the user set them up."""
        device = self.arguments.device
        if device == "auto":
            device = suite.devices[0] if suite.devices[0] in self.hardware else suite.devices[1]
        if not suite.per_card or device == "cpu":
            return False
        return device != "sim" or self.arguments.cards != "split" or bool(surrounding_simulator())
