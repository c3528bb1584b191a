"""The results of a run, as the plain data of `results.json`."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any, Literal, NamedTuple

from accel_testkit.errors import Exit
from accel_testkit.files import write_atomically
from accel_testkit.text import some_of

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
class Subject:
    """What an objection is about: a node, one of its cards or links, or a release."""

    node: str = ""
    card: int | None = None
    link: tuple[int, int] | None = None
    release: str = ""

    def __str__(self) -> str:
        if self.link:
            return f"{self.node} link {self.link[0]}-{self.link[1]}".strip()
        if self.card is not None:
            return f"{self.node} card {self.card}".strip()
        return self.release or self.node or "this node"

    @property
    def is_node(self) -> bool:
        return self.card is None and not self.link and not self.release

    @property
    def cards(self) -> tuple[int, ...]:
        return self.link or (() if self.card is None else (self.card,))


def name_subjects(subjects: Sequence[Subject]) -> str:
    """The cards of a node stand together: "n1 cards 1, 2, 3"."""
    groups: dict[object, list[Subject]] = defaultdict(list)
    for each in subjects:
        groups[each if each.card is None else each.node].append(each)
    names = (
        f"{first.node} cards {some_of((each.card for each in (first, *rest)), 16)}".strip()
        if rest
        else first
        for first, *rest in groups.values()
    )
    return some_of(names)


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
    """As the driver numbers them, whichever cards were visible."""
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
    defect: str = ""
    """The wrong-answer defect that makes it a regression."""


@dataclass
class Outlier:
    """A measure in which a card, a link or else a whole node is slow."""

    node: str
    chip: str
    suite: str
    id: str
    timing: str
    slowdown: float
    """Its time over that of the best group of its peers, or of the baseline."""
    card: int | None = None
    link: tuple[int, int] | None = None

    @property
    def subject(self) -> Subject:
        return Subject(self.node, self.card, self.link)


@dataclass
class SpeedPlot:
    title: str
    slowdowns: list[float]
    """Of the parts that are not slow."""
    outliers: list[Outlier]


@dataclass(frozen=True)
class Due:
    """How many cards a suite tested on a node of the baseline."""

    suite: str
    node: str
    cards: int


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
    due: list[Due] = field(default_factory=list)
    outliers: list[Outlier] = field(default_factory=list)

    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]


@dataclass
class Suspect:
    """A card that fails cases which pass on another."""

    node: str
    card: int
    cases: int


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
    rule: str = ""
    subjects: tuple[Subject, ...] = ()
    evidence: str = ""
    """The text without its subjects."""
    action: str = ""
    drain: bool = False


@dataclass(frozen=True)
class HealthFinding:
    """What the driver's readings show of a card, or of the node."""

    card: int | None = None
    """Its index in the driver's order, or None for the node."""
    rule: str = ""
    state: Literal["faulty", "unknown"] = "unknown"
    evidence: str = ""
    action: str = ""


@dataclass(frozen=True)
class LeftOut:
    """A suite that does not apply."""

    suite: str
    why: str


@dataclass
class NodeSummary:
    name: str
    cards: list[int]
    addresses: list[CardAddress]
    suites: list[str]
    """Those that were due."""
    answer: str
    """One of fit, unfit and not proven."""


@dataclass
class Expectation:
    """What results must hold, besides their ranks, shards, cards and planned cases. 0 is any."""

    suites: list[str] = field(default_factory=list)
    nodes: int = 0
    cards: int = 0
    """On each node."""
    areas: list[str] = field(default_factory=list)
    optional_areas: list[str] = field(default_factory=list)
    even_speed: bool = True
    """A slow card is a failure."""
    launched: str = ""
    """When the `qualify` that the run belongs to started."""
    span_hours: float = 0.0
    """How far apart merged runs may have started."""
    node_names: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    """The shipped defects that the user accepts."""
    left_out: list[LeftOut] = field(default_factory=list)
    rehearsal: bool = False
    """The simulated node is taken for the node."""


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
    """The known defects that cases met, and the wrong answers that the release is known to give."""
    per_card: bool = True
    """If not, each case took all the node's cards."""
    expected: Expectation = field(default_factory=Expectation)
    baseline: str = ""
    inherited: list[Objection] = field(default_factory=list)
    """Objections of earlier merges that went into this one."""
    grounds: list[Objection] = field(default_factory=list)
    exit_status: Exit = Exit.CANNOT_RUN
    outliers: list[Outlier] = field(default_factory=list)
    visible: list[int] = field(default_factory=list)
    """The driver's number of each card that the run could see, in the order of torch's numbers."""
    proves_health: bool = False
    spans_nodes: bool = False
    """The suite also has cases across nodes."""
    span: str = ""
    """Names the group of nodes that ran these cases together, if `qualify` formed one."""
    health: list[HealthFinding] = field(default_factory=list)
    gate: bool = False
    """Status 0 means qualified, and not only that nothing unexpected happened."""
    scope: str = ""
    answers: dict[str, str] = field(default_factory=dict)
    """For "nodes" and "release": fit, unfit or not proven."""
    nodes: list[NodeSummary] = field(default_factory=list)
    speed_plots: list[SpeedPlot] = field(default_factory=list)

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
    def doctor(self) -> dict[str, Any]:
        return self.environment.get("doctor") or {}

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
        return " ".join([*words, self.span]).strip()

    def each_run(self) -> list[Report]:
        return self.runs or [self]

    def split_runs(self) -> list[Report]:
        """Each run with its own cases."""
        if not self.runs:
            return [self]
        runs = [replace(run, cases=[]) for run in self.runs]
        for case in self.cases:
            runs[case.run].cases.append(case)
        return runs

    def counts(self) -> Counter[Verdict]:
        return Counter(case.verdict for case in self.cases)

    def failures(self) -> list[CaseResult]:
        return [case for case in self.cases if case.verdict.failed]

    def save(self, path: Path) -> None:
        document = {"format": FORMAT, **vars(self)}
        try:
            text = json.dumps(document, default=_keys_of, allow_nan=False)
        except ValueError:  # JSON has no NaN or infinity, so they become strings
            text = json.dumps(
                json.loads(json.dumps(document, default=_keys_of), parse_constant=str)
            )
        write_atomically(path, text + "\n")


def _keys_of(value: Any) -> dict[str, Any]:
    if not isinstance(value, Subject):
        return dict(vars(value))
    if value.release:
        return {"release": value.release}
    return {key: each for key in ("node", "card", "link") if (each := vars(value)[key]) is not None}
