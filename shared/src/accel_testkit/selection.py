"""Which of a suite's cases a run takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from accel_testkit.context import Run
from accel_testkit.errors import UsageError
from accel_testkit.worker import Case


@dataclass(frozen=True)
class Selection:
    keyword: str = ""
    ids: Sequence[str] = ()

    @property
    def is_filtered(self) -> bool:
        return bool(self.keyword or self.ids)

    def apply(self, cases: Sequence[Case], run: Run) -> list[Case]:
        if self.ids:
            if unknown := set(self.ids) - {case.id for case in cases}:
                raise UsageError(f"no case is named {min(unknown)!r}; --list shows them all")
            cases = [case for case in cases if case.id in self.ids]
        else:
            cases = [case for case in cases if run.reaches(case.level)]
        return [case for case in cases if case.matches_keyword]
