"""Taking the ranks of one job through their set-up, cases and tear-down."""

from __future__ import annotations

import socket
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from accel_testkit.context import Run
from accel_testkit.outcomes import CaseEnded
from accel_testkit.ranks.diagnosis import Progress
from accel_testkit.ranks.job import Job, Layout
from accel_testkit.ranks.local import LocalRanks
from accel_testkit.ranks.messages import Call, Gather, Outcome, SetUp, TearDown
from accel_testkit.ranks.nodes import NodeLost, Nodes, listen_on
from accel_testkit.ranks.wire import plain_data
from accel_testkit.results import Verdict

# Once one rank has failed, the others have this long to fail too.
GRACE_SECONDS = 1.0
# For a node to answer when it has nothing else to do.
ANSWER_SECONDS = 30.0


@plain_data
@dataclass(frozen=True)
class _Event:
    job: str
    """Those of ranks that have since been ended are ignored."""
    rank: int
    message: Any


@plain_data
@dataclass(frozen=True)
class _TimeUp:
    request: int


@plain_data
@dataclass(frozen=True)
class _Node:
    host: str
    folder: str
    port: int
    job: str


class Coordinator:
    """Each node's worker has one. They act only on what `Nodes` delivers, and so stay in step."""

    def __init__(self, job: Job, nodes: Nodes, record: Callable[[dict[str, Any]], None]) -> None:
        self.is_usable = False
        self._job = job
        self._nodes = nodes
        self._id = ""
        self._requests = 0
        self._local = LocalRanks(job, self._post, record)

    def start(self, run: Run) -> list[Any]:
        job, nodes = self._job, self._nodes
        with listen_on(nodes.address if nodes.index == 0 else "127.0.0.1") as free:
            port = free.getsockname()[1]
        this = _Node(socket.gethostname(), self._local.folder, port, uuid.uuid4().hex)
        everyone = nodes.all_gather(this, ANSWER_SECONDS)
        self._id = everyone[0].job
        hosts = [node.host for node in everyone]
        self._layout = Layout(
            hosts, nodes.index, job.ranks_per_node, nodes.address, everyone[0].port
        )
        set_up = SetUp(job.rank_class, run.to_json(), self._layout.size, job.ranks_per_node)
        self._local.launch(self._layout, [node.folder for node in everyone], set_up)
        seconds = job.start_seconds + job.extra_seconds
        return self._conclude(self._follow(seconds), seconds)

    def call(self, call: Call, seconds: float) -> list[Any]:
        self._request(call)
        return self._conclude(self._follow(seconds), seconds, call.path)

    def finish(self, seconds: float) -> None:
        self._request(TearDown())
        self._conclude(self._follow(seconds, exits_are_due=True), seconds)
        problems = self._local.wait_for_exit(seconds)
        self._nodes.all_gather(None, seconds + ANSWER_SECONDS)
        if problems:
            raise CaseEnded(Verdict.CRASH, "\n".join(problems))

    def close(self) -> None:
        self._local.close()

    def _post(self, rank: int, message: Any) -> None:
        try:
            self._nodes.post(_Event(self._id, rank, message))
        except TypeError as error:
            self._post(rank, Outcome(Verdict.FAIL, reason=str(error), is_error=True))

    def _request(self, request: object) -> None:
        self.is_usable = False
        self._requests += 1
        for rank in self._layout.local_ranks:
            self._local.send(rank, request)

    def _follow(self, seconds: float, exits_are_due: bool = False) -> Progress:
        """Serve the ranks' gathers until no rank is busy, or time is up."""
        progress = Progress(self._layout, self._job.noun)
        deadline = time.monotonic() + seconds
        while progress.busy():
            event = self._next_event(deadline)
            if isinstance(event.message, _TimeUp):
                break
            if isinstance(event.message, Gather):
                progress.gathering[event.rank] = event.message
            elif not (exits_are_due and event.rank in progress.outcomes):
                progress.outcomes[event.rank] = event.message
                progress.gathering.pop(event.rank, None)
            if len(progress.gathering) == self._layout.size:
                self._answer_gather(progress.gathering)
            if progress.is_cut_short():
                deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        return progress

    def _next_event(self, deadline: float) -> _Event:
        """Even the end of the time goes through node 0, so that all nodes stop at one point."""
        time_up = _TimeUp(self._requests)
        has_asked_to_stop = False
        while True:
            event: _Event | None = self._nodes.next_event(deadline - time.monotonic())
            if event is None and has_asked_to_stop:
                raise NodeLost("node 0 has stopped answering")
            if event is None:
                self._post(-1, time_up)
                has_asked_to_stop = True
                deadline = time.monotonic() + ANSWER_SECONDS
                continue
            is_outdated = isinstance(event.message, _TimeUp) and event.message != time_up
            if event.job == self._id and not is_outdated:
                return event

    def _answer_gather(self, gathering: dict[int, Gather]) -> None:
        values = [gathering[rank].value for rank in range(self._layout.size)]
        for rank in self._layout.local_ranks:
            self._local.send(rank, values if rank == 0 or gathering[rank].to_all else [])
        gathering.clear()

    def _conclude(self, progress: Progress, seconds: float, path: str = "") -> list[Any]:
        verdict = progress.verdict()
        if verdict is Verdict.PASS:
            self.is_usable = True
            return [progress.outcomes[rank].value for rank in range(self._layout.size)]
        self.is_usable = self._can_go_on(progress)
        if verdict is not Verdict.HANG:
            raise CaseEnded(verdict, progress.reason(), progress.log({}))
        stacks: dict[int, str] = {}
        for each in self._nodes.all_gather(self._local.stacks(progress.busy()), ANSWER_SECONDS):
            stacks |= each
        reason = progress.reason_of_hang(seconds, stacks, path)
        raise CaseEnded(verdict, reason, progress.log(stacks))

    def _can_go_on(self, progress: Progress) -> bool:
        outcomes = progress.outcomes.values()
        if not progress.have_all_ended() or progress.verdict() is Verdict.CRASH:
            return False
        if progress.verdict() is Verdict.FAIL:
            has_error = any(outcome.is_error for outcome in outcomes)
            return not (has_error or self._job.restart_after_failure)
        # Otherwise only some of them have run `after_case`.
        return len({outcome.verdict for outcome in outcomes}) == 1
