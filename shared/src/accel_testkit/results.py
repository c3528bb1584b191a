"""The results of a run, and `results.json`."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from accel_testkit.errors import Exit
from accel_testkit.files import write_atomically

FORMAT = 1
RESULTS_FILE = "results.json"
# The areas of results that no case gives, and that appear only as failures.
CARD_PROBE = "card-probe"
WORKER_EXIT = "worker-exit"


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


def area_of(case_id: str) -> str:
    file, separator, _ = case_id.partition("::")
    return Path(file).stem.removeprefix("test_") if separator else ""


class Place(NamedTuple):
    node: str
    card: int

    def __str__(self) -> str:
        return f"{self.node} card {self.card}".strip()


@dataclass(frozen=True)
class Part:
    """One of several: a shard, counted from 1, or a launcher's rank, counted from 0."""

    index: int
    count: int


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
    suite: str = ""
    node: str = ""
    run: int = 0
    """In a merged report, the index of the run that it came from."""
    defect: str = ""
    """The name of the known defect that explains the failure."""

    @property
    def key(self) -> tuple[str, str]:
        """The same for a case wherever it runs."""
        return self.suite, self.id

    @property
    def place(self) -> Place:
        return Place(self.node, self.card)


@dataclass(frozen=True)
class Defect:
    """A known cause of failures."""

    name: str
    cause: str = ""
    fixed: str = ""
    """The release that fixes it."""
    workaround: str = ""


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]


@dataclass
class Change:
    kind: str
    suite: str
    id: str
    place: str
    before: str
    after: str
    regression: bool = False
    repro: str = ""


@dataclass
class Comparison:
    baseline: str
    changes: list[Change] = field(default_factory=list)
    versions: list[list[str]] = field(default_factory=list)
    """Rows of name, before and after."""
    warnings: list[str] = field(default_factory=list)
    still_failing: int = 0

    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]


@dataclass
class Suspect:
    """A card that fails cases which pass on another."""

    node: str
    card: int
    cases: int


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
    hardware: str = ""
    """The device on which the suite can qualify a node."""
    cards: list[int] = field(default_factory=list)
    shard: Part | None = None
    plan: str = ""
    """A digest of the selected cases, before they were split into shards."""
    rank: Part | None = None
    job: str = ""
    warnings: list[str] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    comparison: Comparison | None = None
    runs: list[Report] = field(default_factory=list)
    """In a merged report, the runs that it is made of, without their cases."""
    defects: list[Defect] = field(default_factory=list)
    """The known defects that cases met."""

    @property
    def simulated(self) -> bool:
        return bool(self.environment.get("simulated"))

    @property
    def device(self) -> str:
        return str(self.environment.get("device", ""))

    @property
    def node(self) -> str:
        return str(self.environment.get("node", ""))

    @property
    def versions(self) -> dict[str, str]:
        return dict(self.environment.get("versions", {}))

    def each_run(self) -> list[Report]:
        return self.runs or [self]

    def counts(self) -> Counter[Verdict]:
        return Counter(case.verdict for case in self.cases)

    def failures(self) -> list[CaseResult]:
        return [case for case in self.cases if case.verdict.failed]

    def status(self) -> Exit:
        if self.comparison.regressions() if self.comparison else self.failures():
            return Exit.FAILED
        if self.complete and self.counts()[Verdict.PASS]:
            return Exit.PASSED
        return Exit.CANNOT_RUN

    def objections(self) -> list[str]:
        """Every reason why the run qualifies nothing."""
        runs = self.each_run()
        real = [run for run in runs if not run.simulated]
        hosts = sorted({run.device for run in real if run.device != run.hardware})
        stacks = defaultdict(set)
        for run in runs:
            if run.shard:
                stacks[run.suite].add(frozenset(run.versions.items()))
        progress = f" ({len(self.cases)} of {self.planned})" * (len(self.cases) < self.planned)
        objections = [
            (not real, "the run was SIMULATED, and no hardware was tested"),
            (0 < len(real) < len(runs), "some of the runs were SIMULATED"),
            (hosts, f"{', '.join(hosts)} is not the hardware under test"),
            (not self.complete, f"the run is incomplete{progress}"),
            (self.failures(), "cases failed"),
            (self.comparison and self.comparison.regressions(), "cases regressed"),
            (not self.counts()[Verdict.PASS], "nothing passed"),
            (self.filtered, "only some cases were selected"),
            (self.shard and self.shard.count > 1, "this is only one shard"),
            (any(len(each) > 1 for each in stacks.values()), "the shards' versions differ"),
        ]
        return [text for holds, text in objections if holds]

    def conclude(self) -> None:
        """Fill in what follows from the cases."""
        self.qualified = not self.objections()
        passed_at = defaultdict(set)
        for case in self.cases:
            if case.verdict is Verdict.PASS:
                passed_at[case.key].add(case.place)
        blamed = Counter(
            case.place
            for case in self.failures()
            if case.area == CARD_PROBE
            or any(place != case.place for place in passed_at.get(case.key, ()))
        )
        self.suspects = [Suspect(*place, count) for place, count in blamed.most_common()]

    def save(self, path: Path) -> None:
        document = {"format": FORMAT, **vars(self)}
        try:
            text = json.dumps(document, default=vars, allow_nan=False)
        except ValueError:  # JSON has no NaN or infinity, so they become strings
            text = json.dumps(json.loads(json.dumps(document, default=vars), parse_constant=str))
        write_atomically(path, text + "\n")
