"""The pytest plugin that keeps a job up from case to case, and sends cases to its ranks."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import pytest

from accel_testkit.context import NODE_WAIT_VARIABLE, Run, current_run
from accel_testkit.errors import UsageError
from accel_testkit.outcomes import CaseEnded
from accel_testkit.ranks.coordinator import ANSWER_SECONDS, Coordinator
from accel_testkit.ranks.job import Job
from accel_testkit.ranks.messages import Call
from accel_testkit.ranks.nodes import NodeLost, Nodes
from accel_testkit.results import Verdict
from accel_testkit.workers.fixtures import FACTS

# Nodes come from cases of their own, which take longer on one that has faults.
_DEFAULT_WAIT_SECONDS = 1800
# A second failure to start is taken to be final, or each case would wait for one.
_START_ATTEMPTS = 2


class Ranks:
    def __init__(self, job_of: Callable[[Run], Job], parameter: str = "rank") -> None:
        """A case whose first parameter has this name runs on the ranks of `job_of(run)`."""
        self._job_of = job_of
        self._parameter = parameter
        self._nodes: Nodes | None = None
        self._coordinator: Coordinator | None = None
        self._set_up_values: list[Any] = []
        self._failed_starts: list[CaseEnded] = []
        self._case: pytest.Function | None = None

    def register(self, config: pytest.Config) -> None:
        """Call it from `pytest_configure`."""
        self._config = config
        fixtures = ModuleType("rank_fixtures")
        vars(fixtures).update(
            on_each_rank=pytest.fixture(name=self._parameter)(lambda: None),
            in_the_worker=pytest.fixture(name="ranks")(lambda: self),
        )
        config.pluginmanager.register(fixtures)
        config.pluginmanager.register(self)

    def start(self) -> list[Any]:
        """What `set_up` returned on each rank. Raises `CaseEnded` if the ranks do not start."""
        if self._coordinator:
            return self._set_up_values
        if len(self._failed_starts) >= _START_ATTEMPTS:
            raise self._failed_starts[-1].with_traceback(None)
        run = current_run()
        job = self._job_of(run)
        if self._failed_starts:
            self._allow(job.retry_seconds)
            time.sleep(job.retry_seconds)
        try:
            with self._ending_spoilt_ranks():
                nodes = self._agree_on(f"{run.configuration} with {job.ranks_per_node} ranks")
                self._allow(job.start_seconds + job.extra_seconds)
                self._coordinator = Coordinator(job, nodes, self._record)
                self._set_up_values = self._coordinator.start(run)
        except CaseEnded as error:
            self._close_ranks()
            reason = f"in the set-up, {error}" if error.verdict.failed else str(error)
            self._failed_starts.append(CaseEnded(error.verdict, reason, error.log))
            raise self._failed_starts[-1] from None
        self._failed_starts.clear()
        return self._set_up_values

    def run(self, function: FunctionType, /, **arguments: Any) -> list[Any]:
        """Call `function(rank, **arguments)`, a module's own function, on every rank."""
        assert self._case, "only a case can run a function on the ranks"
        try:
            pickled = pickle.dumps(arguments)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise TypeError(f"the arguments cannot be sent to the ranks: {error}") from None
        path = str(sys.modules[function.__module__].__file__)
        seed: Any = self._case.funcargs["seed"]
        call = Call(function.__module__, path, function.__name__, pickled, seed)
        run = current_run()
        seconds = math.inf if run.pdb else run.timeout + self._job_of(run).extra_seconds
        self.start()
        assert self._coordinator
        with self._ending_spoilt_ranks():
            self._agree_on(f"{self._case.nodeid} with seed {run.seed}")
            self._allow(seconds)
            return self._coordinator.call(call, seconds)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        self._case = pyfuncitem
        names = list(inspect.signature(pyfuncitem.function).parameters)
        if names[:1] != [self._parameter]:
            return None
        given = pyfuncitem.funcargs
        self.run(pyfuncitem.function, **{name: given[name] for name in names[1:] if name in given})
        return True

    def pytest_sessionfinish(self) -> None:
        """An exception here makes the worker's exit a failure."""
        try:
            if self._coordinator:
                seconds = max(current_run().timeout, ANSWER_SECONDS)
                self._allow(2 * seconds)
                self._coordinator.finish(seconds)
        except CaseEnded as error:
            print(error.log, file=sys.stderr)
            raise
        finally:
            self._close_ranks()

    def _agree_on(self, step: str) -> Nodes:
        """Wait for the other nodes, which must be about to do the same."""
        run = current_run()
        seconds = _wait_seconds()
        self._allow(2 * seconds)
        if self._nodes is None:
            self._nodes = Nodes(run, seconds)
        steps = self._nodes.all_gather(step, seconds)
        for node, theirs in enumerate(steps):
            if theirs != steps[0]:
                raise NodeLost(f"node 0 is at {steps[0]}, but node {node} is at {theirs}")
        return self._nodes

    @contextlib.contextmanager
    def _ending_spoilt_ranks(self) -> Iterator[None]:
        try:
            yield
        except NodeLost as lost:
            self._close_ranks()
            if self._nodes:
                self._nodes.close()
            else:  # the nodes never met, and a second wait would be as long
                self._failed_starts += [CaseEnded(Verdict.CRASH, str(lost))] * _START_ATTEMPTS
            self._nodes = None
            raise CaseEnded(Verdict.CRASH, str(lost)) from None
        finally:
            if self._coordinator and not self._coordinator.is_usable:
                self._close_ranks()

    def _close_ranks(self) -> None:
        if self._coordinator:
            self._coordinator.close()
        self._coordinator = None

    def _allow(self, seconds: float) -> None:
        """The ranks' limit must strike before the worker's, which could name no rank."""
        self._config.hook.pytest_accel_allow_time(seconds=seconds + 3 * ANSWER_SECONDS)

    def _record(self, facts: dict[str, Any]) -> None:
        if self._case:
            self._case.stash.setdefault(FACTS, {}).update(facts)


def _wait_seconds() -> int:
    text = os.environ.get(NODE_WAIT_VARIABLE, "").strip() or str(_DEFAULT_WAIT_SECONDS)
    if not text.isdecimal() or int(text) == 0:
        raise UsageError(f"{NODE_WAIT_VARIABLE} must be a whole number of seconds, not {text!r}")
    return int(text)
