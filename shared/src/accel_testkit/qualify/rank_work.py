"""One rank's part of a qualification."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from accel_testkit.command.placement import Placement, folder_of_rank, named_cards, shard_of
from accel_testkit.command.suite_command import Order
from accel_testkit.context import NODE_WAIT_VARIABLE
from accel_testkit.errors import Exit, UsageError
from accel_testkit.node.devices import VISIBLE_CARDS, showing_all_of
from accel_testkit.node.launchers import Launch, own_address
from accel_testkit.node.names import node_identity
from accel_testkit.qualify.across_nodes import run_across_nodes
from accel_testkit.qualify.choice import Choice
from accel_testkit.qualify.examination import Examination
from accel_testkit.qualify.rendezvous import Rendezvous
from accel_testkit.qualify.suite_process import run_in_process
from accel_testkit.reports import folder
from accel_testkit.reports.loading import load_report
from accel_testkit.reports.terminal import make_console
from accel_testkit.results import DOCTOR, RESULTS_FILE, Expectation, LeftOut, Part, Report
from accel_testkit.stack import Stack
from accel_testkit.suite import Suite
from accel_testkit.verdict.judgement import conclude

# The nodes of a group start a suite together, but each must import torch before they meet.
MEETING_SECONDS = 120


class _Stopped(Exception):
    """By a signal, or by `-x` after a failure."""


@dataclass
class RankWork:
    """A node's first rank examines it, and runs the suites that take all its cards at once."""

    arguments: argparse.Namespace
    launch: Launch | None
    choice: Choice
    expected: Expectation
    meeting: Rendezvous
    job: str
    stop: threading.Event

    def run(self) -> None:
        self._clear_earlier_results()
        report = self._new_doctors_run()
        self._save(report)
        self._find_neighbours()
        examination = Examination(report, self.choice.device, self.stop)
        is_examiner = self._is_first and not self.choice.obstacle
        if is_examiner:
            make_console().print(DOCTOR, style="bold")
            stack = examination.before(self._folder(DOCTOR))
            self.meeting.publish("stack", asdict(stack))
        else:
            first = [] if self._is_first else list(self._masks)[:1]
            stack = Stack(**next(iter(self.meeting.gather("stack", first).values()), {}))
        self._stack = stack
        suites = self._applicable_suites()
        self._save(report)
        with contextlib.suppress(_Stopped):
            self._run_suites(suites)
        if is_examiner and not self.stop.is_set():
            examination.after()
        report.error = self.choice.obstacle or ("interrupted" if self.stop.is_set() else "")
        report.complete = not report.error
        self._save(report)

    def _run_suites(self, suites: Sequence[Suite]) -> None:
        by_card = [each for each in suites if each.per_card and self._device(each) != "cpu"]
        self.meeting.set_agenda([each.name for each in suites if not each.per_card])
        try:
            for suite in by_card:
                self._run_suite(suite, self._place_by_card(suite), os.environ)
        finally:
            self.meeting.publish("cards")
        if not self._is_first:
            return
        self.meeting.gather("cards", list(self._masks))
        environment = showing_all_of(list(self._masks.values()), os.environ)
        for suite in (each for each in suites if each not in by_card):
            placement = replace(self._place(suite), cards=[0])
            if self.arguments.shard != "auto":  # which would leave the other shards to nobody
                placement = replace(placement, shard=self.arguments.shard)
            alone = self._run_suite(suite, placement, environment)
            if self.meeting.rank.count > 1 and not suite.per_card and not placement.shard:
                together = partial(self._run_together, suite, environment)
                spans = alone if alone and alone.spans_nodes else None
                run_across_nodes(suite.name, spans, self.meeting, together)

    def _run_together(
        self,
        suite: Suite,
        environment: Mapping[str, str],
        span: str,
        ranks: Sequence[int],
        cases: Sequence[str],
    ) -> Report | None:
        placement = replace(
            self._place(suite),
            out=self.arguments.out / suite.name / span / f"rank-{self.meeting.rank.index}",
            cards=[0],
            node=Part(ranks.index(self.meeting.rank.index), len(ranks)),
            span=span,
        )
        seconds = round(max(self.arguments.wait, MEETING_SECONDS))
        variables = {NODE_WAIT_VARIABLE: str(seconds), **environment}
        if self.meeting.rank.index and "MASTER_ADDR" in variables:
            variables["MASTER_ADDR"] = own_address(variables["MASTER_ADDR"])
        changes = {"exit_first": True, "case": list(cases) or self.arguments.case}
        return self._run_suite(suite, placement, variables, **changes)

    def _run_suite(
        self, suite: Suite, placement: Placement, environment: Mapping[str, str], **changes: object
    ) -> Report | None:
        if self.stop.is_set():
            raise _Stopped
        self._announce(suite.name, placement.span)
        options = {**vars(self.arguments), **changes, "device": self._device(suite)}
        # Speeds are judged once, among all peers.
        order = Order(options, placement, replace(self.expected, even_speed=False), self._stack)
        status = run_in_process(suite.name, order, environment, self.arguments.wait, self.stop)
        if status == Exit.USAGE:
            raise UsageError(f"{suite.name} refused to run; its message is above")
        if self.arguments.exit_first and status == Exit.FAILED and not placement.span:
            raise _Stopped
        results = placement.out / RESULTS_FILE
        is_needed = not suite.per_card and self.meeting.rank.count > 1
        return load_report(results) if is_needed and results.exists() else None

    def _place(self, suite: Suite) -> Placement:
        return Placement(self._folder(suite.name), self.launch, self.job)

    def _place_by_card(self, suite: Suite) -> Placement:
        arguments, me = self.arguments, self.meeting.rank.index
        # Two ranks must not sweep one card's memory at once.
        shard = None if suite.proves_health else shard_of(arguments, self.launch)
        placement = replace(
            self._place(suite), shard=shard, cards=named_cards(arguments, self.launch)
        )
        alike = [rank for rank, mask in self._masks.items() if mask == self._masks[me]]
        if arguments.cards == "split" and not shard:
            placement = replace(placement, share=Part(alike.index(me), len(alike)))
        if placement.cards is None and self._stack.cards and len(alike) == len(self._masks):
            placement = replace(placement, cards=placement.choose_cards(self._stack.cards))
        return placement

    def _find_neighbours(self) -> None:
        """The ranks of this node, and the cards that each was shown."""
        launch, me = self.launch, self.meeting.rank.index
        mask = {name: os.environ[name] for name in VISIBLE_CARDS if name in os.environ}
        self.meeting.publish("mask", mask)
        count = launch.local_count if launch else 1
        ranks = [me]
        if count and count > 1:
            ranks = self.meeting.find_neighbours(json.dumps(node_identity(launch)), count)
        self._masks = dict(sorted({**self.meeting.gather("mask", ranks), me: mask}.items()))
        self._is_first = me == min(self._masks) if count else not (launch and launch.local_rank)

    def _applicable_suites(self) -> list[Suite]:
        reasons = {suite.name: suite.why_not(self._stack) for suite in self.choice.suites}
        self.expected.left_out = [LeftOut(name, why) for name, why in reasons.items() if why]
        self.expected.suites = [DOCTOR, *(name for name, why in reasons.items() if not why)]
        return [suite for suite in self.choice.suites if not reasons[suite.name]]

    def _new_doctors_run(self) -> Report:
        device = self.choice.device
        return Report(
            DOCTOR,
            {"device": device, "simulated": device == "sim", **node_identity(self.launch)},
            level=self.arguments.level,
            seed=self.arguments.seed,
            started=self.expected.launched,
            error="the node had not finished when the report was written",
            hardware=self.choice.hardware,
            rank=self.launch.rank if self.launch else None,
            job=self.job,
            expected=self.expected,
            per_card=False,
        )

    def _save(self, report: Report) -> None:
        conclude(report)
        folder.write_reports(report, self._folder(DOCTOR))

    def _clear_earlier_results(self) -> None:
        for name in self.expected.suites:
            with folder.locked(self._folder(name)):
                folder.take_over(self._folder(name), folder.is_of_suite(name))
            for group in (self.arguments.out / name).glob(f"*/rank-{self.meeting.rank.index}"):
                shutil.rmtree(group, ignore_errors=True)

    def _device(self, suite: Suite) -> str:
        return self.choice.devices[suite.name]

    def _folder(self, suite: str) -> Path:
        return folder_of_rank(self.arguments.out / suite, self.launch)

    def _announce(self, name: str, span: str = "") -> None:
        steps, rank = self.expected.suites[1:], self.meeting.rank
        where = f" on rank {rank.index}" if rank.count > 1 else ""
        title = f"[{steps.index(name) + 1}/{len(steps)}] {name}{where} {span}"
        make_console().print(f"\n{title.strip()}", style="bold")
