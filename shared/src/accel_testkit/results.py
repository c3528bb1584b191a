"""The results of a run, and `results.json`."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from accel_testkit.errors import Exit
from accel_testkit.files import write_atomically

FORMAT = 1


class Verdict(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    CRASH = "crash"
    HANG = "hang"
    FALLBACK = "fallback"
    UNSUPPORTED = "unsupported"
    KNOWN = "known"

    @property
    def failed(self) -> bool:
        return self in (Verdict.FAIL, Verdict.CRASH, Verdict.HANG)


@dataclass
class CaseResult:
    id: str
    verdict: Verdict
    seconds: float = 0.0
    reason: str = ""
    repro: str = ""
    area: str = ""
    configuration: str = ""
    card: int = 0
    log: str = ""
    """The traceback or stack, and what the case printed."""
    facts: dict[str, Any] = field(default_factory=dict)
    artefacts: list[str] = field(default_factory=list)
    """Paths relative to the results file."""


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]


@dataclass
class Report:
    suite: str
    environment: dict[str, Any]
    level: str = "standard"
    seed: int = 0
    started: str = ""
    seconds: float = 0.0
    planned: int = 0
    complete: bool = False
    filtered: bool = False
    qualified: bool = False
    error: str = ""
    """Why the run could not go on."""
    stale_known: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    cases: list[CaseResult] = field(default_factory=list)

    def counts(self) -> Counter[Verdict]:
        return Counter(case.verdict for case in self.cases)

    def failures(self) -> list[CaseResult]:
        return [case for case in self.cases if case.verdict.failed]

    def status(self) -> Exit:
        if self.failures():
            return Exit.FAILED
        if self.complete and self.counts()[Verdict.PASS]:
            return Exit.PASSED
        return Exit.CANNOT_RUN

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps({"format": FORMAT, **vars(self)}, default=vars) + "\n")
