"""Running the selected cases on one card, with a worker for each configuration."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from accel_testkit.context import Run
from accel_testkit.execution.selection import Plan, Selection
from accel_testkit.execution.supervisor import Worker
from accel_testkit.results import WORKER_EXIT, CaseResult
from accel_testkit.suite import Configuration, Suite
from accel_testkit.workers.service import Case, Probe, Ready


@dataclass
class Runner:
    suite: Suite
    run: Run
    selection: Selection
    environment: Mapping[str, str]
    stop: threading.Event

    def __post_init__(self) -> None:
        self._configurations = list(self.suite.configurations(self.run))

    def list_cases(self) -> list[Case]:
        with self._worker(Configuration("", {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})) as worker:
            return self.selection.apply(self._start(worker, "nothing").cases, self.run).cases

    def count_cards(self) -> int:
        with self._worker((self._configurations or [Configuration("")])[0]) as worker:
            return int(self._start(worker, "count").environment["cards"])

    def run_cases(
        self,
        on_plan: Callable[[Ready, Plan], None],
        on_result: Callable[[CaseResult], None],
    ) -> None:
        """The first worker also collects for the others: a start-up costs seconds."""
        first, *others = self._configurations or [Configuration("")]
        with self._worker(first) as worker:
            ready = self._start(worker)
            plan = self.selection.apply(ready.cases, self.run)
            on_plan(ready, plan)
            queues = {each.name: deque[Case]() for each in (first, *others)}
            for case in plan.cases:
                queues[case.configuration].append(case)
            self._drain(worker, queues[first.name], on_result)
        for configuration in (first, *others):
            while queue := queues[configuration.name]:
                with self._worker(configuration) as worker:
                    self._start(worker)
                    self._drain(worker, queue, on_result)

    def _worker(self, configuration: Configuration) -> Worker:
        run = replace(self.run, configuration=configuration.name)
        return Worker(run, {**self.environment, **configuration.environment}, self.stop)

    def _start(self, worker: Worker, probe: Probe = "card") -> Ready:
        return worker.start(self.suite.cases, self._configurations, self.selection.keyword, probe)

    def _drain(
        self, worker: Worker, queue: deque[Case], on_result: Callable[[CaseResult], None]
    ) -> None:
        """Run cases until the queue is empty or the worker is lost."""
        if not queue:
            return
        configuration, card = queue[0].configuration, self.run.card
        while queue and worker.usable:
            case = queue.popleft()
            result = worker.run_case(case, queue[0] if queue else None)
            on_result(replace(result, area=case.area, configuration=configuration, card=card))
        if worker.usable and (failure := worker.finish(f"{WORKER_EXIT}[{configuration}]")):
            on_result(replace(failure, area=WORKER_EXIT, configuration=configuration, card=card))
