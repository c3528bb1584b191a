"""The results of a run, and `results.json`."""

from __future__ import annotations

import json
from collections import Counter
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
# The suite under which `qualify` reports the doctor's findings.
DOCTOR = "doctor"
WRONG_ANSWER = "wrong answer"
EFFECTS = (WRONG_ANSWER, "error", "crash")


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
        return self in _FAILURES


_FAILURES = (Verdict.FAIL, Verdict.CRASH, Verdict.HANG)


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
    points_at: str = ""
    """Where the fault lies, as far as other cards show: "card", "node", "release" or several."""
    nodes: int = 1
    """How many nodes ran it together. Each of them reports it."""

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
    effect: str = ""
    """One of `EFFECTS`. A user's own entry need state none."""
    intermittent: bool = False
    """It is a race, which a card may escape."""
    release: str = ""
    """For a defect that a suite ships, the release that has it, such as "torch_npu 2.13.0"."""


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    shades: list[list[int]] = field(default_factory=list)
    """In a heat map, how bad each cell of `rows` is, from 0 to 5."""

    def shade(self, row: int, column: int) -> int:
        try:
            return self.shades[row][column]
        except IndexError:
            return 0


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
    shortfalls: list[str] = field(default_factory=list)
    """The suites, nodes and cards of the baseline that the new results lack."""

    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]


@dataclass
class Suspect:
    """A card that fails cases which pass on another."""

    node: str
    card: int
    cases: int


@dataclass
class Outlier:
    """A timing in which a card is far slower than the other cards of its chip."""

    node: str
    card: int
    chip: str
    suite: str
    id: str
    timing: str
    slowdown: float
    """The card's time over the median."""

    @property
    def place(self) -> Place:
        return Place(self.node, self.card)


@dataclass(frozen=True)
class CardAddress:
    """Where npu-smi lists a logical card."""

    card: int
    npu: int
    chip: int
    serial: str = ""
    pci: str = ""


@dataclass(frozen=True)
class Objection:
    """A reason why a report does not qualify."""

    text: str
    status: Exit = Exit.PASSED
    """The exit status that it calls for."""


@dataclass
class Expectation:
    """What results must hold, besides their ranks, shards, cards and planned cases. 0 is any."""

    suites: list[str] = field(default_factory=list)
    nodes: int = 0
    cards: int = 0
    """On each node."""
    areas: list[str] = field(default_factory=list)
    optional_areas: list[str] = field(default_factory=list)
    even_speed: bool = False
    """A slow card is a failure."""
    launched: str = ""
    """When the `qualify` that the run belongs to started."""
    span_hours: float = 0.0
    """How far apart merged runs may have started."""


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
    per_card: bool = True
    """If not, each case took all the node's cards."""
    expected: Expectation = field(default_factory=Expectation)
    baseline: str = ""
    inherited: list[Objection] = field(default_factory=list)
    """Objections of earlier merges that went into this one."""
    grounds: list[Objection] = field(default_factory=list)
    """Every objection, as of the last `conclude`."""
    exit_status: Exit = Exit.CANNOT_RUN
    outliers: list[Outlier] = field(default_factory=list)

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

    @property
    def chip(self) -> str:
        return str(self.environment.get("chip", ""))

    @property
    def on_hardware(self) -> bool:
        return not self.simulated and self.device == self.hardware

    @property
    def cards_present(self) -> int:
        return int(self.environment.get("cards", 0))

    @property
    def tested_cards(self) -> set[int]:
        return {*self.cards, *(case.card for case in self.cases)}

    @property
    def is_shard(self) -> bool:
        return self.shard is not None and self.shard.count > 1

    @property
    def is_rank(self) -> bool:
        return self.rank is not None and self.rank.count > 1

    @property
    def title(self) -> str:
        words = [self.suite]
        if self.node:
            words.append(f"on {self.node}")
        if self.shard:
            words.append(f"shard {self.shard.index}/{self.shard.count}")
        elif self.rank and self.is_rank:
            words.append(f"rank {self.rank.index}")
        return " ".join(words)

    def each_run(self) -> list[Report]:
        return self.runs or [self]

    def counts(self) -> Counter[Verdict]:
        return Counter(case.verdict for case in self.cases)

    def failures(self) -> list[CaseResult]:
        return [case for case in self.cases if case.verdict.failed]

    # The rules are built on this module, so these three import them late.
    def status(self) -> Exit:
        from accel_testkit.verdict import judge, status_of

        return status_of(judge(self))

    def objections(self) -> list[str]:
        """Every reason why the run qualifies nothing."""
        from accel_testkit.verdict import judge

        return [objection.text for objection in judge(self)]

    def conclude(self) -> None:
        """Fill in what follows from the cases."""
        from accel_testkit.verdict import conclude

        conclude(self)

    def save(self, path: Path) -> None:
        document = {"format": FORMAT, **vars(self)}
        try:
            text = json.dumps(document, default=vars, allow_nan=False)
        except ValueError:  # JSON has no NaN or infinity, so they become strings
            text = json.dumps(json.loads(json.dumps(document, default=vars), parse_constant=str))
        write_atomically(path, text + "\n")
