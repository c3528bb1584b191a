"""What the job's processes noted with `aclsimNote` of native/shapes_only.h."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

# In the order of aclsimNoteKind.
KINDS = ("refused", "not_modelled", "host_reads", "dependent_shapes", "balanced", "fake_groups")


@dataclass(frozen=True)
class Note:
    call: str
    frames: tuple[str, ...]
    """The user's own, innermost first, each as `file:line`."""
    detail: str


def read_notes(path: Path) -> dict[str, list[Note]]:
    """By kind, in the order of their coming. What several ranks noted stands once."""
    notes: dict[str, dict[Note, None]] = {kind: {} for kind in KINDS}
    *lines, _unfinished = path.read_bytes().split(b"\n")
    for line in lines:
        kind, call, site, detail = json.loads(line.decode(errors="replace"))
        notes[KINDS[kind]][Note(call, tuple(filter(None, site.split("\n"))), detail)] = None
    return {kind: list(found) for kind, found in notes.items()}
