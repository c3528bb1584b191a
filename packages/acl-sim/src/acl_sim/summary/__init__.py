"""The answer at the end of a run: would the job run on real cards, and would it fit?"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from acl_sim.errors import SimulatorError
from acl_sim.settings import SETTINGS, is_shapes_only
from acl_sim.summary.ledger import Card, read_cards
from acl_sim.summary.notes import Note, read_notes


@dataclass(frozen=True)
class Summary:
    chip: str
    shapes_only: bool
    lenient: bool
    status: int
    """The command's own."""
    finding_count: int
    cards: list[Card]
    notes: dict[str, list[Note]]

    @property
    def has_turned_down_calls(self) -> bool:
        """Without --shapes-only, each would have been an error."""
        return bool(self.notes["not_modelled"] or (self.notes["refused"] and not self.lenient))

    def fits(self, card: Card) -> bool | None:
        """None if the command failed before that was clear."""
        if card.out_of_memory:
            return False
        return None if self.status else True

    def as_document(self) -> dict[str, Any]:
        cards = [{"fits": self.fits(card), **asdict(card)} for card in self.cards]
        return {
            "chip": self.chip,
            "shapes_only": self.shapes_only,
            "status": self.status,
            "cards": [{key: card[key] for key in card if key != "timeline"} for card in cards],
            **{kind: list(map(asdict, notes)) for kind, notes in self.notes.items()},
        }


class Recording:
    """The folder in which a job's processes leave what the summary is made of."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        try:
            self._temporary = tempfile.TemporaryDirectory(prefix="acl-sim-")
            self._folder = Path(self._temporary.name)
            (self._folder / "notes").touch()
        except OSError as error:
            raise SimulatorError(f"the summary needs a temporary folder: {error}") from None
        self._settings = environment
        self._start_seconds = time.monotonic()
        self.environment = {"ACL_SIM_SUMMARY_FOLDER": str(self._folder)}

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.cleanup()

    def summary(self, status: int, finding_count: int) -> Summary:
        capacity = int(self._settings["ACL_SIM_MEMORY_BYTES"])
        return Summary(
            chip=self._settings["ACL_SIM_CHIP_NAME"],
            shapes_only=is_shapes_only(self._settings),
            lenient=self._settings.get(SETTINGS["lenient"].variable) == "1",
            status=status,
            finding_count=finding_count,
            cards=read_cards(self._folder, capacity, self._start_seconds),
            notes=read_notes(self._folder / "notes"),
        )
