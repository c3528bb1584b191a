"""Sharing a card's cases between workers that run side by side."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from accel_testkit.workers.protocol import Case

# A second worker for a configuration pays if this many start-ups of work are left in it.
START_UPS_TO_SHARE = 1.5


@dataclass
class _Queue:
    cases: deque[Case] = field(default_factory=deque)
    workers: int = 0
    finished: int = 0
    seconds: float = 0.0


class CaseQueues:
    """A queue for each configuration. Several workers may take cases from one."""

    def __init__(self, configurations: Iterable[str]) -> None:
        self._queues = {name: _Queue() for name in configurations}
        self._lock = threading.Lock()

    def fill(self, cases: Iterable[Case]) -> None:
        with self._lock:
            for case in cases:
                self._queues[case.configuration].cases.append(case)

    def join(self, configuration: str) -> None:
        with self._lock:
            self._queues[configuration].workers += 1

    def leave(self, configuration: str, reserved: Case | None) -> None:
        """`reserved` is a case that the worker took and did not run."""
        with self._lock:
            queue = self._queues[configuration]
            queue.workers -= 1
            if reserved:
                queue.cases.appendleft(reserved)

    def take(self, configuration: str) -> Case | None:
        with self._lock:
            cases = self._queues[configuration].cases
            return cases.popleft() if cases else None

    def note_time(self, configuration: str, seconds: float) -> None:
        with self._lock:
            self._queues[configuration].finished += 1
            self._queues[configuration].seconds += seconds

    def join_neediest(self, start_up_seconds: float) -> str | None:
        """Join a configuration that has no worker, or else one that is worth another."""
        with self._lock:
            waiting = {name: queue for name, queue in self._queues.items() if queue.cases}
            chosen = next((name for name, queue in waiting.items() if not queue.workers), None)
            if chosen is None and waiting:
                longest = max(waiting, key=lambda name: self._seconds_left(waiting[name]))
                if self._seconds_left(waiting[longest]) > START_UPS_TO_SHARE * start_up_seconds:
                    chosen = longest
            if chosen is not None:
                self._queues[chosen].workers += 1
            return chosen

    def _seconds_left(self, queue: _Queue) -> float:
        """Judged by all configurations, since they hold much the same cases."""
        finished = sum(each.finished for each in self._queues.values())
        seconds = sum(each.seconds for each in self._queues.values())
        return len(queue.cases) * seconds / max(finished, 1) / queue.workers
