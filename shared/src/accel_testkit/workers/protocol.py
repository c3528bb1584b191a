"""What a worker and its supervisor say to each other. It needs no pytest."""

from __future__ import annotations

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from accel_testkit.results import area_of
from accel_testkit.suite import Configuration

DUMP_STACKS = signal.SIGUSR2
# Counting opens no card, so a broken first card cannot hide the others.
Probe = Literal["nothing", "count", "card"]


@dataclass(frozen=True)
class Assignment:
    cases: Path
    configurations: list[Configuration]
    keyword: str
    probe: Probe
    scratch: str


@dataclass(frozen=True)
class Case:
    id: str
    configuration: str
    level: str
    matches_keyword: bool

    @property
    def area(self) -> str:
        return area_of(self.id)


@dataclass(frozen=True)
class AllowTime:
    """The answer is now due this long from now."""

    seconds: float


@dataclass(frozen=True)
class Ready:
    cases: list[Case]
    environment: dict[str, Any]
