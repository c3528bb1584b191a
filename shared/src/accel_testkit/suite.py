"""How a suite describes itself to the testkit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from accel_testkit.context import Run
from accel_testkit.results import Report, Table
from accel_testkit.stack import Stack


@dataclass(frozen=True)
class Configuration:
    """Variables that the stack reads at start-up, and that so need a worker of their own."""

    name: str
    environment: Mapping[str, str] = field(default_factory=dict)
    level: str = "quick"
    """The lowest level that uses it."""
    opt_in: bool = False
    """Run only the cases that name it in a `configurations` mark."""
    spans_nodes: bool = False
    """Its ranks form one job across `Run.nodes` nodes. See `accel_testkit.ranks`."""


@dataclass(frozen=True)
class Option:
    """A suite's own option. Its value reaches `Run.options` and every repro command."""

    flag: str
    help: str
    kind: Literal["switch", "text", "path", "integer", "number"] = "text"
    """A path must exist, and is made absolute. A number is a finite float."""
    metavar: str | None = None
    narrows: bool = False
    """With it the run no longer covers the whole stack, so it cannot qualify a node."""
    prints: Callable[[], str] | None = None
    """Print this and exit, as `--version` does."""
    choices: Sequence[str | float] | None = None

    @property
    def key(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")

    def is_given(self, run: Run) -> bool:
        value = run.options.get(self.key)
        return value is not None and value is not False and value != ""


@dataclass(frozen=True)
class Suite:
    name: str
    """The command."""
    description: str
    cases: Path
    """A folder of pytest files."""
    devices: Sequence[str]
    """First the real hardware, then what `auto` takes where there is none, then any others."""
    distribution: str = ""
    """The package that holds the suite, if it is not named like the command."""
    configurations: Callable[[Run], Sequence[Configuration]] = lambda run: ()
    options: Sequence[Option] = ()
    prepare: Callable[[Run], None] = lambda run: None
    """Called before any worker starts, to raise `UsageError` or `CannotRun` early."""
    tables: Callable[[Report], Sequence[Table]] = lambda report: ()
    """Turns what the cases recorded into tables for the summary and the reports."""
    simulator: Mapping[str, str] = field(default_factory=dict)
    """Settings for `--device sim`, such as "soc". Those of a surrounding simulator win."""
    variables: Sequence[str] = ()
    """Environment variables that change verdicts, and so belong in a repro command."""
    known: Callable[[Run], Sequence[Path]] = lambda run: ()
    """Known-failures files that the suite ships. `--strict` accepts none of their entries."""
    timeout: float = 120.0
    per_card: bool = True
    """Cases use the card `Run.card`. If they take all cards at once, `--cards` is refused."""
    side_by_side: bool = False
    """On the simulator, run a worker on each core. No case may then rely on an earlier one."""
    optional_areas: Callable[[Mapping[str, Any]], Collection[str]] = lambda environment: ()
    """Areas that the chip or release of a report's environment may lack altogether. In every
    other area a card must pass a case to qualify."""
    why_not: Callable[[Stack], str | None] = lambda stack: None
    """Why the suite does not apply to a node. `qualify` then leaves it out, with no objection."""
    run_on: Sequence[str] = ()
    """The releases of torch_npu on which it has been run, so that their defects are known."""
    proves_health: bool = False
    """It tests the card itself. `qualify` runs it first, and its failures are the card's."""

    @property
    def package(self) -> str:
        return self.distribution or self.name
