"""Files of findings that the user accepts. Each line is `KIND: PATTERN  # reason`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from acl_sim.check.findings import KINDS, Finding
from acl_sim.errors import SimulatorError

MAX_BYTES = 4 * 2**20
_REASON_MARK = re.compile(r"\s#")


@dataclass(frozen=True)
class Suppression:
    kind: str
    pattern: str
    reason: str
    place: str

    def covers(self, finding: Finding) -> bool:
        """The pattern must match a call, a frame, or the end of a frame's path."""
        if self.kind not in ("*", finding.kind):
            return False
        pattern = self.pattern.replace("[", "[[]").replace("?", "[?]")  # only * is special
        calls = [party.call for party in finding.parties]
        frames = [frame for party in finding.parties for frame in party.frames]
        files = [frame.rpartition(":")[0] for frame in frames]
        return pattern == "*" or any(
            fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")
            for name in [*calls, *frames, *files]
        )


class Suppressions:
    def __init__(self, path: str | None) -> None:
        self.entries = read_suppressions(Path(path)) if path else []
        self.used: set[str] = set()
        """The places of the entries that have covered something."""

    def reason_for(self, finding: Finding) -> str | None:
        covering = [entry for entry in self.entries if entry.covers(finding)]
        self.used.update(entry.place for entry in covering)
        return covering[0].reason if covering else None

    def stale(self) -> list[str]:
        return [
            f"{entry.place}: `{entry.kind}: {entry.pattern}` matched no finding"
            for entry in self.entries
            if entry.place not in self.used
        ]


def read_suppressions(path: Path) -> list[Suppression]:
    entries = []
    for number, raw in enumerate(_read_text(path).splitlines(), start=1):
        line = raw.strip()
        if line and not line.startswith("#"):
            entries.append(_parse(line, f"{path}, line {number}"))
    return entries


def _read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SimulatorError(f"{path} is longer than the limit of {MAX_BYTES >> 20} MiB")
    except OSError as error:
        raise SimulatorError(f"cannot read {path}: {error.strerror}") from None
    return UnicodeDammit(data, user_encodings=["utf-8", "gb18030"]).unicode_markup or ""


def _parse(line: str, place: str) -> Suppression:
    subject, *comment = (part.strip() for part in _REASON_MARK.split(line, maxsplit=1))
    kind, _, pattern = (part.strip() for part in subject.partition(":"))
    kind = " ".join(kind.lower().split())
    if kind not in (*KINDS, "*"):
        raise SimulatorError(f"{place}: {kind!r} is not a kind; choose from {', '.join(KINDS)}, *")
    if not pattern or not any(comment):
        raise SimulatorError(f"{place}: write `{kind}: FILE[:LINE] or CALL  # why it is accepted`")
    return Suppression(kind, pattern, comment[0], place)
