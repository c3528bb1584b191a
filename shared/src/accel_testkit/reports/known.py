"""Known-failures files: the failures that a user accepts, each with a reason."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accel_testkit.errors import UsageError
from accel_testkit.files import read_limited
from accel_testkit.results import CaseResult, Verdict

MAX_BYTES = 16 * 2**20
_REASON_MARK = re.compile(r"\s#")


def matches(pattern: str, text: str) -> bool:
    """Only `*` is special: case ids are full of brackets."""
    first, *rest = pattern.split("*")
    if not rest:
        return text == pattern
    if not text.startswith(first):
        return False
    position = len(first)
    for part in rest[:-1]:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text[position:].endswith(rest[-1])


@dataclass(frozen=True)
class KnownFailure:
    pattern: str
    reason: str
    conditions: Mapping[str, str]
    """Patterns for the device, chip or package versions to which the entry is confined."""

    def applies_in(self, environment: Mapping[str, Any]) -> bool:
        facts = {**environment, **environment.get("versions", {})}
        return all(
            key in facts and matches(pattern, str(facts[key]))
            for key, pattern in self.conditions.items()
        )


def read_known(path: Path) -> list[KnownFailure]:
    entries = []
    conditions: dict[str, str] = {}
    for number, raw in enumerate(re.split(r"\r\n?|\n", _read_text(path)), start=1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        place = f"{path}, line {number}"
        subject, *comment = (part.strip() for part in _REASON_MARK.split(line, maxsplit=1))
        if subject.startswith("["):
            conditions = _read_conditions(subject, place)
        elif not any(comment):
            raise UsageError(f"{place}: no reason is given; write `CASE  # why it is accepted`")
        else:
            entries.append(KnownFailure(subject, comment[0], conditions))
    return entries


def _read_text(path: Path) -> str:
    data = read_limited(path, "known failures", MAX_BYTES)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise UsageError(f"{path}: holds NUL bytes, so it is not text; save the file as UTF-8")
    return text


def _read_conditions(heading: str, place: str) -> dict[str, str]:
    pairs = [word.partition("=") for word in heading[1:-1].split()]
    if not heading.endswith("]") or not all(key and value for key, _, value in pairs):
        raise UsageError(f"{place}: a heading looks like `[device=cpu torch=2.13.*]`")
    return {key: value for key, _, value in pairs}


def accept(case: CaseResult, entries: Iterable[KnownFailure]) -> None:
    """Turn a failure into `known` if an entry covers it."""
    if not case.verdict.failed:
        return
    for entry in entries:
        if matches(entry.pattern, case.id):
            case.reason = f"{entry.reason} ({case.verdict.value}: {case.reason})"
            case.verdict = Verdict.KNOWN
            return


def find_stale(
    entries: Iterable[KnownFailure], cases: list[CaseResult], existing: set[str]
) -> list[str]:
    """Entries that excuse nothing. One whose cases were left out of this run is not judged."""
    verdicts_of = defaultdict(set)
    for case in cases:
        verdicts_of[case.id].add(case.verdict)
    stale = []
    for entry in entries:
        ran = _matching(entry.pattern, verdicts_of)
        if ran and not any(Verdict.KNOWN in verdicts_of[name] for name in ran):
            stale.append(f"{entry.pattern}: did not fail")
        elif not ran and not _matching(entry.pattern, existing):
            stale.append(f"{entry.pattern}: matches no case")
    return stale


def _matching(pattern: str, ids: Collection[str]) -> list[str]:
    if "*" not in pattern:
        return [pattern] if pattern in ids else []
    return [name for name in ids if matches(pattern, name)]
