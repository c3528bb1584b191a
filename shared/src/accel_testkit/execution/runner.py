"""Running the selected cases on one card, with a worker for each configuration."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from accel_testkit.context import Run
from accel_testkit.errors import CannotRun, NoSuchCard
from accel_testkit.execution.queues import CaseQueues
from accel_testkit.execution.selection import Plan, Selection
from accel_testkit.execution.supervisor import Worker
from accel_testkit.execution.threads import run_side_by_side
from accel_testkit.node.devices import with_own_simulated_cards
from accel_testkit.results import WORKER_EXIT, CaseResult, Verdict
from accel_testkit.suite import Configuration, Suite
from accel_testkit.workers.protocol import Case, Probe, Ready

# Each worker holds a torch of its own in memory.
MAX_WORKERS = 8
# A card that answers no more would otherwise hold up the report for a time limit with each case.
MAX_HANGS_IN_A_ROW = 5


@dataclass
class Runner:
    suite: Suite
    run: Run
    selection: Selection
    environment: Mapping[str, str]
    stop: threading.Event
    cores: int = 1
    """How many this card may use."""

    def __post_init__(self) -> None:
        self._configurations = list(self.suite.configurations(self.run))
        if self.selection.across_nodes:
            self._configurations = [each for each in self._configurations if each.spans_nodes]
        self._hangs_in_a_row = 0
        self._by_name = {each.name: each for each in self._configurations or [Configuration("")]}
        self._queues = CaseQueues(self._by_name)
        self._lock = threading.Lock()
        self._is_planned = False
        self._start_up_seconds = 0.0
        self._errors: list[CannotRun] = []
        self._worker_count = 1
        is_whole_suite = not self.selection.ids and not self.run.pdb
        # Nodes that share a job must take its cases in the same order.
        any_order = self.suite.side_by_side and self.run.nodes == 1
        if any_order and self.run.device == "sim" and is_whole_suite:
            self._worker_count = min(self.cores, MAX_WORKERS)

    def list_cases(self) -> list[Case]:
        with self._worker(Configuration("", {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})) as worker:
            return self.selection.apply(self._start(worker, "nothing").cases, self.run).cases

    def could_span_nodes(self) -> bool:
        return any(
            each.spans_nodes for each in self.suite.configurations(replace(self.run, nodes=2))
        )

    def count_cards(self) -> int:
        with self._worker(next(iter(self._by_name.values()))) as worker:
            return int(self._start(worker, "count").environment["cards"])

    def run_cases(
        self,
        on_plan: Callable[[Ready, Plan], None],
        on_result: Callable[[CaseResult], None],
    ) -> None:
        """Workers start before the cases are known, since a start-up costs seconds."""
        first, *others = self._by_name.values()
        likely = [first, *(c for c in others if self.run.reaches(c.level) and not c.opt_in)]
        names = [likely[index % len(likely)].name for index in range(self._worker_count)]
        for name in names:
            self._queues.join(name)
        tasks = [partial(self._keep_core_busy, name, on_plan, on_result) for name in names]
        run_side_by_side(tasks, len(tasks), self.stop)
        if self._errors:
            raise self._errors[0]

    def _keep_core_busy(
        self,
        name: str | None,
        on_plan: Callable[[Ready, Plan], None],
        on_result: Callable[[CaseResult], None],
    ) -> None:
        try:
            while name is not None and not self._errors:
                began = time.monotonic()
                with self._worker(self._by_name[name]) as worker:
                    ready = self._start(worker)
                    self._start_up_seconds = time.monotonic() - began
                    self._plan_once(ready, on_plan)
                    self._drain(worker, name, on_result)
                if worker.is_stuck:
                    raise CannotRun("a worker cannot be ended, as when its driver is stuck")
                name = self._queues.join_neediest(self._start_up_seconds)
        except NoSuchCard:
            raise
        except CannotRun as error:  # the end of this card, but of no other
            self._errors.append(error)

    def _plan_once(self, ready: Ready, on_plan: Callable[[Ready, Plan], None]) -> None:
        """Every worker collects the cases of all configurations."""
        with self._lock:
            if not self._is_planned:
                plan = self.selection.apply(ready.cases, self.run)
                on_plan(ready, plan)
                self._queues.fill(plan.cases)
                self._is_planned = True

    def _worker(self, configuration: Configuration) -> Worker:
        run = replace(self.run, configuration=configuration.name)
        if not configuration.spans_nodes:
            run = replace(run, node=0, nodes=1)
        environment = {**self.environment, **configuration.environment}
        if self.run.device == "sim":
            environment = with_own_simulated_cards(environment)
        if self.suite.per_card:
            environment.setdefault("OMP_NUM_THREADS", str(self.cores // self._worker_count))
        return Worker(run, environment, self.stop)

    def _start(self, worker: Worker, probe: Probe = "card") -> Ready:
        return worker.start(self.suite.cases, self._configurations, self.selection.keyword, probe)

    def _drain(self, worker: Worker, name: str, on_result: Callable[[CaseResult], None]) -> None:
        """Run cases until the configuration has no more or the worker is lost."""
        card = self.run.card
        nodes = self.run.nodes if self._by_name[name].spans_nodes else 1
        first = case = self._queues.take(name)
        while case and worker.usable:
            # pytest must know the next case, to keep the fixtures that the two share.
            following = self._queues.take(name)
            result = worker.run_case(case, following)
            self._queues.note_time(name, result.seconds)
            result = replace(result, area=case.area, configuration=name, card=card, nodes=nodes)
            on_result(result)
            self._hangs_in_a_row = (self._hangs_in_a_row + 1) * (result.verdict is Verdict.HANG)
            if self._hangs_in_a_row == MAX_HANGS_IN_A_ROW:
                raise CannotRun(f"given up after {MAX_HANGS_IN_A_ROW} hangs in a row")
            case = following
        self._queues.leave(name, reserved=case)
        if first and worker.usable and (failure := worker.finish(f"{WORKER_EXIT}[{name}]")):
            on_result(replace(failure, area=WORKER_EXIT, configuration=name, card=card))
