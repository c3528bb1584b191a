"""Known-failures files: the failures that a user accepts, and the defects that a suite ships."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from accel_testkit.errors import UsageError
from accel_testkit.files import read_text
from accel_testkit.results import EFFECTS, WRONG_ANSWER, CaseResult, Defect, Verdict
from accel_testkit.stack import name_release
from accel_testkit.verdict.conditions import Bound, facts_of, matches, read_heading

MAX_BYTES = 16 * 2**20
FIELDS = (
    "cause",
    "fixed",
    "workaround",
    "effect",
    "intermittent",
    "verdict",
    "message",
    "vendor-test",
)
_CHOICES = {"effect": EFFECTS, "intermittent": ("yes", "no")}
_REASON_MARK = re.compile(r"\s#")
_FIELD = re.compile(rf"(?P<name>defect|{'|'.join(FIELDS)}):(?:\s+(?P<value>.*))?")
_FAILURES = {verdict.value: verdict for verdict in Verdict if verdict.failed}


@dataclass(frozen=True)
class KnownFailure:
    pattern: str
    reason: str
    conditions: Mapping[str, str]
    """Patterns for the device, chip or package versions to which the entry is confined."""
    bounds: tuple[Bound, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    """The failures that it expects. With none, `fail`: a crash or a hang must be named."""
    messages: tuple[str, ...] = ()
    """Patterns, of which the failure's message must hold one. With none, any."""
    defect: Defect | None = None
    vendor_test: str = ""
    """The vendor's own test that shows a defect for which there is no script."""

    def applies_in(self, environment: Mapping[str, Any]) -> bool:
        facts = facts_of(environment)
        patterns_match = all(
            key in facts and matches(pattern, facts[key])
            for key, pattern in self.conditions.items()
        )
        return patterns_match and all(
            bound.key in facts and bound.holds_for(facts[bound.key]) for bound in self.bounds
        )

    def split_by(self, keys: Collection[str]) -> tuple[KnownFailure, str]:
        """The entry with only the conditions on these keys, and the others as in a heading."""
        conditions = {key: each for key, each in self.conditions.items() if key in keys}
        bounds = tuple(bound for bound in self.bounds if bound.key in keys)
        others = [f"{key}={each}" for key, each in self.conditions.items() if key not in keys]
        others += [f"{b.key}{b.sign}{b.value}" for b in self.bounds if b.key not in keys]
        return replace(self, conditions=conditions, bounds=bounds), " ".join(others)

    @property
    def effect(self) -> str:
        """As a shipped defect. What does not say that it is harmless is not taken to be."""
        if self.defect and self.defect.effect:
            return self.defect.effect
        return WRONG_ANSWER if not self.verdicts or Verdict.FAIL in self.verdicts else "crash"

    def covers(self, case: CaseResult) -> bool:
        if not case.verdict.failed or not matches(self.pattern, case.id):
            return False
        if case.verdict not in (self.verdicts or [Verdict.FAIL]):
            return False
        # A dead worker leaves its message in its output.
        text = case.reason if case.verdict is Verdict.FAIL else f"{case.reason}\n{case.log}"
        return not self.messages or any(matches(f"*{each}*", text) for each in self.messages)


@dataclass
class _Block:
    """A `defect:` line or a case's line, and the fields that are indented below it."""

    subject: str
    place: str
    indent: int
    is_defect: bool = False
    reason: str = ""
    heading: tuple[dict[str, str], tuple[Bound, ...]] = ({}, ())
    parent: _Block | None = None
    fields: dict[str, list[str]] = field(default_factory=dict)

    def values(self, name: str) -> list[str]:
        return self.fields.get(name) or (self.parent.values(name) if self.parent else [])

    def text(self, name: str) -> str:
        return " ".join(self.values(name))


def read_known(path: Path) -> list[KnownFailure]:
    blocks = list(_read_blocks(path))
    parents = {id(block.parent) for block in blocks if not block.is_defect}
    for block in blocks:
        if block.is_defect and id(block) not in parents:
            raise UsageError(f"{block.place}: the defect has no case; indent its cases below it")
    return [_entry(block) for block in blocks if not block.is_defect]


def read_defects(path: Path, environment: Mapping[str, Any] | None = None) -> list[Defect]:
    """The defects of a file, or those that it expects in an environment.

    That is a report's, or one such as `{"device": "npu", "torch_npu": "2.10.0"}`.
    """
    defects: dict[str, Defect] = {}
    for entry in read_known(path):
        if entry.defect and (environment is None or entry.applies_in(environment)):
            defects.setdefault(entry.defect.name, entry.defect)
    return list(defects.values())


def script_of(defect: str, known: Path) -> Path:
    """Where a suite keeps the program that shows a defect of its file: in Python, or in C++."""
    python = known.with_name("defects") / f"{defect.replace('-', '_')}.py"
    native = python.with_suffix(".cpp")
    return native if native.exists() else python


def _read_blocks(path: Path) -> Iterator[_Block]:
    heading: tuple[dict[str, str], tuple[Bound, ...]] = ({}, ())
    defects: dict[str, _Block] = {}
    open_blocks: list[_Block] = []
    lines = re.split(r"\r\n?|\n", read_text(path, "known failures", MAX_BYTES))
    for number, raw in enumerate(lines, start=1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        place = f"{path}, line {number}"
        indent = len(raw.expandtabs()) - len(raw.expandtabs().lstrip())
        open_blocks = [block for block in open_blocks if block.indent < indent]
        subject, *comment = (part.strip() for part in _REASON_MARK.split(line, maxsplit=1))
        named = _FIELD.fullmatch(line)
        if named and not named["value"]:
            raise UsageError(f"{place}: `{named['name']}:` has no value")
        if named and named["name"] == "defect":
            name = subject.removeprefix("defect:").strip()
            # Named again under another heading, a defect keeps the fields that it had.
            block = _Block(name, place, indent, is_defect=True, parent=defects.get(name))
            defects.setdefault(name, block)
            open_blocks = [block]
            yield block
        elif named:
            if not open_blocks:
                raise UsageError(f"{place}: indent `{named['name']}:` below a case or a defect")
            if named["name"] == "verdict":
                _read_verdicts(named["value"], place)
            if (choices := _CHOICES.get(named["name"])) and named["value"] not in choices:
                raise UsageError(f"{place}: {named['value']!r} is none of {', '.join(choices)}")
            open_blocks[-1].fields.setdefault(named["name"], []).append(named["value"])
        elif subject.startswith("["):
            heading, open_blocks = read_heading(subject, place), []
        else:
            if not comment and (word := re.match(r"([\w -]+):\s", subject)):
                raise UsageError(f"{place}: {word[1]!r} is none of defect, {', '.join(FIELDS)}")
            defect = next((block for block in open_blocks if block.is_defect), None)
            block = _Block(subject, place, indent, False, "".join(comment), heading, defect)
            open_blocks = [defect, block] if defect else [block]
            yield block


def _read_verdicts(text: str, place: str) -> tuple[Verdict, ...]:
    words = text.replace(",", " ").split()
    for word in words:
        if word not in _FAILURES:
            raise UsageError(f"{place}: the verdict {word!r} is none of {', '.join(_FAILURES)}")
    return tuple(_FAILURES[word] for word in words)


def _entry(block: _Block) -> KnownFailure:
    cause = block.text("cause") or block.reason
    if not cause and block.parent:
        raise UsageError(f"{block.parent.place}: the defect has no `cause:` line")
    if not cause:
        raise UsageError(f"{block.place}: no reason is given; write `CASE  # why it is accepted`")
    name = block.parent.subject if block.parent else block.reason or cause
    return KnownFailure(
        block.subject,
        block.reason or cause,
        *block.heading,
        verdicts=_read_verdicts(block.text("verdict"), block.place),
        messages=tuple(block.values("message")),
        defect=Defect(
            name,
            cause,
            block.text("fixed"),
            block.text("workaround"),
            block.text("effect"),
            block.text("intermittent") == "yes",
        ),
        vendor_test=block.text("vendor-test"),
    )


def shipped_in(
    entries: Iterable[KnownFailure], environment: Mapping[str, Any]
) -> list[KnownFailure]:
    """The entries of a suite's own file that apply. Their defects get an effect and a release."""
    versions = environment.get("versions", {})
    found = []
    for entry in entries:
        if entry.defect and entry.applies_in(environment):
            keys = [*entry.conditions, *(bound.key for bound in entry.bounds)]
            release = name_release(versions, [key for key in keys if key in versions][-1:])
            defect = replace(entry.defect, effect=entry.effect, release=release)
            found.append(replace(entry, defect=defect))
    return found


def wrong_answers_not_ruled_out(
    shipped: Iterable[KnownFailure], cases: Iterable[CaseResult], existing: Collection[str]
) -> list[Defect]:
    """A release keeps a defect whose cases did not run, and a race that it happened to escape."""
    passed = {case.id for case in cases if case.verdict in (Verdict.PASS, Verdict.FALLBACK)}
    defects, ruled_out = {}, set()
    for entry in shipped:
        if entry.defect and entry.defect.effect == WRONG_ANSWER:
            defects[entry.defect.name] = entry.defect
            ids = _matching(entry.pattern, existing)
            if ids and passed.issuperset(ids) and not entry.defect.intermittent:
                ruled_out.add(entry.defect.name)
    return [defect for name, defect in defects.items() if name not in ruled_out]


def accept(case: CaseResult, entries: Iterable[KnownFailure]) -> KnownFailure | None:
    """Turn a failure into `known` if an entry covers it, and return that entry."""
    entry = find_entry(case, entries)
    if entry:
        case.reason = f"{entry.reason} ({case.verdict.value}: {case.reason})"
        case.verdict = Verdict.KNOWN
    return entry


def find_entry(case: CaseResult, entries: Iterable[KnownFailure]) -> KnownFailure | None:
    if not case.verdict.failed:
        return None
    return next((entry for entry in entries if entry.covers(case)), None)


def find_stale(
    entries: Iterable[KnownFailure], cases: list[CaseResult], existing: set[str]
) -> list[str]:
    """Entries that excuse nothing. One whose cases were left out or unsupported is not judged."""
    verdicts_of = defaultdict(set)
    for case in cases:
        verdicts_of[case.id].add(case.verdict)
    stale = []
    for entry in entries:
        ran = _matching(entry.pattern, verdicts_of)
        verdicts = {verdict for name in ran for verdict in verdicts_of[name]}
        if not ran and not _matching(entry.pattern, existing):
            stale.append(f"{entry.pattern}: matches no case")
        elif verdicts - {Verdict.UNSUPPORTED} and Verdict.KNOWN not in verdicts:
            failed = any(verdict.failed for verdict in verdicts)
            stale.append(
                f"{entry.pattern}: {'failed in another way' if failed else 'did not fail'}"
            )
    return stale


def _matching(pattern: str, ids: Collection[str]) -> list[str]:
    if "*" not in pattern:
        return [pattern] if pattern in ids else []
    return [name for name in ids if matches(pattern, name)]
