"""How the ranks of one `qualify` meet in the folder that they share, and keep other jobs out.

Any rank may open the job, and any may write the report, so no one node is needed. Only changes are
watched, and no clocks are compared. A job has a numbered folder under `.job`, which holds its
name, a file in which each rank shows signs of life, and the decisions that the ranks share.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from accel_testkit.errors import FolderInUse
from accel_testkit.execution.supervisor import Cancelled
from accel_testkit.reports.folder import writing_to
from accel_testkit.results import Part

BEAT_SECONDS = 1.0
POLL_SECONDS = 0.1
# A job that was killed could not close its folder. This long without a beat shows it.
DEAD_JOB_SECONDS = 10.0
_JOB, _OPENED, _CLOSED = "job", "opened", "closed"
_FINISHED, _LEFT, _AGENDA = "finished", "left", "agenda"


class Rendezvous:
    def __init__(
        self, out: Path, rank: Part, key: str, wait_seconds: float, stop: threading.Event
    ) -> None:
        """Only ranks with the same `key` belong together."""
        self.rank = rank
        self._out = out
        self._key = [key, rank.count]
        self._wait_seconds = wait_seconds
        self._stop = stop
        self._folder = Path()
        self._state: dict[str, Any] = {"beat": 0}
        self._lock = threading.Lock()
        self._joined_at = 0.0
        self._heard: dict[int, tuple[dict[str, Any], float]] = {}

    @contextlib.contextmanager
    def joined(self, open_job: Callable[[], Any]) -> Iterator[Any]:
        """The first rank to come calls `open_job`, and every rank gets what that returned."""
        while True:
            with writing_to(self._out):
                is_opener = self._enter()
            with self._beating():
                opened = self._open(open_job) if is_opener else self._wait_until_opened()
                if opened is not None:
                    yield opened["value"]
                    return

    def publish(self, key: str, value: Any = True) -> None:
        with self._lock, contextlib.suppress(OSError):  # the others then find this rank silent
            self._state[key] = value
            _replace(self._folder / str(self.rank.index), self._state)

    def set_agenda(self, topics: Sequence[str]) -> None:
        """Nobody then waits for this rank on another topic."""
        self.publish(_AGENDA, topics)

    def gather(self, key: str, ranks: Sequence[int], topic: str = "") -> dict[int, Any]:
        """What these ranks publish under the key, less those that finish or fall silent first."""
        values: dict[int, Any] = {}
        pending = list(ranks)
        while True:
            states = {rank: self._state_of(rank) for rank in pending}
            values |= {rank: state[key] for rank, state in states.items() if state and key in state}
            pending = [
                rank
                for rank, state in states.items()
                if rank not in values and _may_yet_publish(state, key, topic)
            ]
            if not pending or self._stop.wait(POLL_SECONDS):
                return dict(sorted(values.items()))

    def agree(self, key: str, value: Any, ranks: Sequence[int], topic: str = "") -> dict[int, Any]:
        """Like `gather`, but all get one answer, and only the lowest living rank reads them all."""
        self.publish(key, value)
        decision = self._folder / f"decision-{key}"
        while (values := _read(decision)) is None:
            lower = (self._state_of(rank) for rank in ranks if rank < self.rank.index)
            if not any(_may_yet_publish(state, key, topic) for state in lower):
                with writing_to(self._out):
                    _create(decision, self.gather(key, ranks, topic))
            elif self._stop.wait(POLL_SECONDS):
                return {}
        return {int(rank): each for rank, each in values.items()}

    def find_neighbours(self, node: str, count: int) -> list[int]:
        """The ranks that name the same node, once `count` have come or the wait is over."""
        folder = self._folder / f"node-{uuid.uuid5(uuid.NAMESPACE_OID, node).hex}"
        with writing_to(folder):
            (folder / str(self.rank.index)).touch()
            while len(ranks := sorted(map(int, os.listdir(folder)))) < count:
                is_late = time.monotonic() - self._joined_at > self._wait_seconds
                if is_late or self._stop.wait(POLL_SECONDS):
                    break
        return ranks

    def finish(self, write_interim: Callable[[list[int]], None]) -> list[int] | None:
        """If this rank is to write the report, the ranks that it holds.

        That falls to the lowest rank that lives. It may die after the others have left, so the
        last of those leaves an interim report.
        """
        self.publish(_FINISHED)
        others = [rank for rank in range(self.rank.count) if rank != self.rank.index]
        if (reporter := self._living_lower_rank()) is None:
            self.gather(_LEFT, others)
            return self._ranks_that_came()
        are_done = (_FINISHED in (_read(self._folder / str(rank)) or {}) for rank in others)
        if [rank for rank, is_done in zip(others, are_done, strict=True) if not is_done] == [
            reporter
        ]:
            write_interim(self._ranks_that_came())
        self.publish(_LEFT)
        return None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            (self._folder / _CLOSED).touch()

    def _ranks_that_came(self) -> list[int]:
        return sorted(int(name) for name in os.listdir(self._folder) if name.isdecimal())

    def _living_lower_rank(self) -> int | None:
        for rank in range(self.rank.index):
            first = state = self._state_of(rank)
            while state is not None and _LEFT not in state:
                if state != first or self._stop.wait(POLL_SECONDS):
                    return rank
                state = self._state_of(rank)
        return None

    def _state_of(self, rank: int) -> dict[str, Any] | None:
        """Empty if the rank has not come yet, and None once it has been silent for too long."""
        now = time.monotonic()
        state = _read(self._folder / str(rank)) or {}
        before, since = self._heard.get(rank, ({}, self._joined_at))
        if state != before:
            self._heard[rank] = (state, now)
        elif now - since > max(self._wait_seconds, 3 * BEAT_SECONDS * bool(state)):
            return state if _LEFT in state else None
        return state

    def _enter(self) -> bool:
        """Claim this rank's place in the job that is running, or else open one and return True."""
        deadline = time.monotonic() + self._wait_seconds
        while True:
            number, is_running = _latest_job(self._out, self._stop)
            folder = self._out / ".job" / str(number)
            is_ours = _read(folder / _JOB) == self._key
            own_file = folder / str(self.rank.index)
            if is_running:
                if not is_ours or not _create(own_file, self._state):
                    raise FolderInUse(self._out)
                self._folder = folder
                return False
            if is_ours and self._key[0] and (folder / _OPENED).exists() and not own_file.exists():
                # Its job has reported without it, unless the others now start afresh too.
                if time.monotonic() > deadline or self._stop.wait(POLL_SECONDS):
                    raise FolderInUse(self._out, "this rank came after its job had ended")
            elif self._make_job(folder.with_name(str(number + 1))):
                shutil.rmtree(folder, ignore_errors=True)
                return True

    def _make_job(self, folder: Path) -> bool:
        """Renaming fails if another rank was first."""
        draft = folder.with_name(f"draft-{uuid.uuid4().hex}")
        draft.mkdir(parents=True)
        try:
            (draft / _JOB).write_text(json.dumps(self._key))
            (draft / str(self.rank.index)).write_text(json.dumps(self._state))
            draft.rename(folder)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            if not folder.is_dir():
                raise
            return False
        self._folder = folder
        return True

    def _open(self, open_job: Callable[[], Any]) -> dict[str, Any]:
        try:
            opened = {"value": open_job()}
            with writing_to(self._out):
                _replace(self._folder / _OPENED, opened)
        except BaseException:
            self.close()
            raise
        return opened

    def _wait_until_opened(self) -> dict[str, Any] | None:
        """None if the opener failed, so that this rank must try for itself."""
        while (opened := _read(self._folder / _OPENED)) is None:
            if time.monotonic() - self._joined_at > max(self._wait_seconds, DEAD_JOB_SECONDS):
                self.close()
            if (self._folder / _CLOSED).exists() or not self._folder.exists():
                return None
            if self._stop.wait(POLL_SECONDS):
                raise Cancelled
        return dict(opened)

    @contextlib.contextmanager
    def _beating(self) -> Iterator[None]:
        self._joined_at = time.monotonic()
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(BEAT_SECONDS):
                self.publish("beat", self._state["beat"] + 1)

        heart = threading.Thread(target=beat)
        heart.start()
        try:
            yield
        finally:
            ended.set()
            heart.join()


def _may_yet_publish(state: dict[str, Any] | None, key: str, topic: str) -> bool:
    if state is None or (_FINISHED in state and key != _LEFT):
        return False
    return not topic or topic in state.get(_AGENDA, [topic])


def require_no_job(out: Path) -> None:
    if _latest_job(out, threading.Event())[1]:
        raise FolderInUse(out)


def _latest_job(out: Path, stop: threading.Event) -> tuple[int, bool]:
    """Its number, and whether it is running. Each beat changes the time of its folder."""
    watched: tuple[int, int] | None = None
    since = 0.0
    while True:
        jobs = [int(path.name) for path in out.glob(".job/*") if path.name.isdecimal()]
        number = max(jobs, default=0)
        folder = out / ".job" / str(number)
        if not number or (folder / _CLOSED).exists():
            return number, False
        with contextlib.suppress(FileNotFoundError):  # a newer job has removed it
            os.listdir(folder)  # so that NFS asks its server
            changed = folder.stat().st_mtime_ns
            if not watched or watched[0] != number:
                watched, since = (number, changed), time.monotonic()
            elif watched[1] != changed and not folder.with_name(str(number + 1)).exists():
                return number, not (folder / _CLOSED).exists()
            elif time.monotonic() - since > DEAD_JOB_SECONDS:
                return number, False
        if stop.wait(POLL_SECONDS):
            raise Cancelled


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def _draft(path: Path, value: Any) -> Path:
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    draft.write_text(json.dumps(value))
    return draft


def _replace(path: Path, value: Any) -> None:
    _draft(path, value).replace(path)


def _create(path: Path, value: Any) -> bool:
    """False if the file is there already. A link is atomic on NFS too."""
    draft = _draft(path, value)
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink()
    return True
