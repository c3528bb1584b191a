import os
import threading
from dataclasses import dataclass

import pytest

from accel_testkit import Configuration, Run, Suite
from accel_testkit.execution.cards import run_on_cards
from accel_testkit.execution.queues import CaseQueues
from accel_testkit.execution.runner import Runner
from accel_testkit.execution.selection import Selection
from accel_testkit.workers.protocol import Case

# Each case passes only while the other configuration's worker is running too.
MEETING = """
    def test_meets(configuration, run):
        open(f"{run.out}/{configuration}", "w").close()
        while not all(os.path.exists(f"{run.out}/{name}") for name in "ab"): time.sleep(0.01)
    def test_dies(): os._exit(1)
    def test_follows(): assert 1
"""


class HostRunner(Runner):
    """Schedules as on the device that it is given, with workers that open no card."""

    def _start(self, worker, probe="card"):
        return super()._start(worker, "nothing")


@pytest.mark.parametrize(("device", "hangs"), [("sim", 0), ("npu", 1)])
def test_only_simulated_configurations_run_side_by_side(toy, device, hangs):
    toy.write(MEETING)
    configurations = [Configuration("a"), Configuration("b")]
    cases = toy.folder / "cases"
    suite = Suite("toy", "", cases, (), "", lambda run: configurations, side_by_side=True)
    run = Run(device, "quick", 0, str(toy.folder), timeout=0.5 if hangs else 60)
    results = []
    runner = HostRunner(suite, run, Selection(), os.environ, threading.Event(), cores=2)
    runner.run_cases(lambda ready, plan: None, results.append)
    assert len({result.id for result in results}) == len(results) == 6
    assert [each.verdict for each in results if "meets" in each.id].count("hang") == hangs


def test_a_free_core_joins_a_long_queue_but_not_a_short_one():
    queues = CaseQueues(["a"])
    queues.fill(Case(str(number), "a", "quick", True) for number in range(10))
    assert queues.join_neediest(start_up_seconds=100) == "a"
    queues.note_time("a", 1.0)
    assert queues.join_neediest(start_up_seconds=100) is None
    assert queues.join_neediest(start_up_seconds=2) == "a"


def test_cards_that_start_after_cores_were_taken_away_still_get_one(monkeypatch):
    given = []

    @dataclass
    class CountingRunner:
        run: Run
        stop: threading.Event
        cores: int = 0

        def run_cases(self, on_plan, on_result):
            given.append(self.cores)
            monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})

    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    runner = CountingRunner(Run("cpu", "quick", 0, "", 0, {}), threading.Event())
    assert run_on_cards(runner, range(4), print, print) == []
    assert given == [1, 1, 1, 1]
