"""Which of a suite's cases a run takes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from accel_testkit.context import Run
from accel_testkit.errors import UsageError
from accel_testkit.results import Part
from accel_testkit.workers.protocol import Case


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    digest: str
    """Of the whole selection: shards add up to it only if all of them saw the same cases."""


@dataclass(frozen=True)
class Selection:
    keyword: str = ""
    ids: Sequence[str] = ()
    shard: Part | None = None
    across_nodes: bool = False
    """Only the configurations that span nodes."""

    @property
    def is_filtered(self) -> bool:
        return bool(self.keyword or self.ids)

    def apply(self, cases: Sequence[Case], run: Run) -> Plan:
        if self.ids:
            if unknown := set(self.ids) - {case.id for case in cases}:
                raise UsageError(f"no case is named {min(unknown)!r}; --list shows them all")
            cases = [case for case in cases if case.id in self.ids]
        else:
            cases = [case for case in cases if run.reaches(case.level)]
        cases = [case for case in cases if case.matches_keyword]
        ids = sorted(case.id for case in cases)
        mine = set(ids[self.shard.index - 1 :: self.shard.count] if self.shard else ids)
        digest = hashlib.sha256(ascii(ids).encode()).hexdigest()[:16]
        return Plan([case for case in cases if case.id in mine], digest)
