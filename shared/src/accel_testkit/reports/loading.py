"""Reading a results file, which may be cut short, foreign, newer or edited."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from accel_testkit.context import LEVELS
from accel_testkit.errors import UsageError
from accel_testkit.files import read_limited
from accel_testkit.results import FORMAT, CaseResult, Defect, Part, Report, Table, Verdict, area_of

MAX_BYTES = 2**30
MAX_SECONDS = 1e9
Reader = Callable[[Any], Any]


class _Invalid(Exception):
    """Gathers the way to the value as it passes up through the readers."""

    where = ""

    def within(self, step: str) -> _Invalid:
        self.where = step + self.where
        return self


def _value(expected: str, kind: type | tuple[type, ...], holds: Reader | None = None) -> Reader:
    kinds = kind if isinstance(kind, tuple) else (kind,)

    def read(value: Any) -> Any:
        if type(value) not in kinds or (holds and not holds(value)):
            raise _Invalid(f"is {reprlib.repr(value)}, but must be {expected}")
        return value

    return read


def _one_of(choices: Mapping[str, Any]) -> Reader:
    check = _value(f"one of {', '.join(choices)}", str, choices.__contains__)
    return lambda value: choices[check(value)]


def _list_of(read_item: Reader) -> Reader:
    def read(value: Any) -> list[Any]:
        items = []
        for index, item in enumerate(_LIST(value)):
            try:
                items.append(read_item(item))
            except _Invalid as invalid:
                raise invalid.within(f"[{index}]") from None
        return items

    return read


def _record(make: Callable[..., Any], required: Mapping[str, Reader], **optional: Reader) -> Reader:
    """Keys that this version does not know are passed over, and null counts as absent."""
    readers = {**required, **optional}

    def read(value: Any) -> Any:
        given, found = _OBJECT(value), {}
        for key, read_field in readers.items():
            try:
                if (item := given.get(key)) is not None:
                    found[key] = read_field(item)
                elif key in required:
                    raise _Invalid("is missing")
            except _Invalid as invalid:
                raise invalid.within(f".{key}") from None
        return make(**found)

    return read


def _texts_by_name(value: Any) -> dict[str, str]:
    return {name: str(item) for name, item in _OBJECT(value).items() if item is not None}


def _part(first: int) -> Reader:
    def make(index: int, count: int) -> Part:
        if not first <= index < first + count:
            raise _Invalid(f"is {index} of {count}, which cannot be")
        return Part(index, count)

    return _record(make, {"index": _COUNT, "count": _COUNT})


def _environment(value: Any) -> dict[str, Any]:
    checked = _ENVIRONMENT(value)
    return {**{key: item for key, item in value.items() if item is not None}, **checked}


_TEXT = _value("text", str)
_FLAG = _value("true or false", bool)
_LIST = _value("a list", list)
_OBJECT = _value("an object", dict)
_COUNT = _value("a whole number, not below 0", int, lambda number: number >= 0)
_SECONDS = _value("a number of seconds", (int, float), lambda number: 0 <= number < MAX_SECONDS)
_TEXTS = _list_of(_TEXT)
_CASE = _record(
    CaseResult,
    {"id": _TEXT, "verdict": _one_of({verdict.value: verdict for verdict in Verdict})},
    **dict.fromkeys(["reason", "repro", "area", "configuration", "log", "defect"], _TEXT),
    seconds=_SECONDS,
    card=_COUNT,
    run=_COUNT,
    facts=_OBJECT,
    artefacts=_TEXTS,
)
_TABLE = _record(
    Table, {"title": _TEXT, "columns": _TEXTS, "rows": _list_of(_list_of(lambda cell: str(cell)))}
)
_DOCTOR = _record(
    dict,
    {},
    **dict.fromkeys(["node", "system", "chip", "compiler"], _TEXT),
    **dict.fromkeys(["versions", "variables"], _texts_by_name),
    findings=_list_of(_record(dict, dict.fromkeys(["severity", "what", "mend"], _TEXT))),
)
_ENVIRONMENT = _record(
    dict,
    {"device": _TEXT, "simulated": _FLAG},
    node=_TEXT,
    cards=_COUNT,
    versions=_texts_by_name,
    doctor=_DOCTOR,
)
_REQUIRED = {"suite": _TEXT, "complete": _FLAG, "environment": _environment}
_OPTIONAL = {
    **dict.fromkeys(["started", "error", "hardware", "plan", "job"], _TEXT),
    **dict.fromkeys(["filtered", "qualified"], _FLAG),
    "level": _one_of({level: level for level in LEVELS}),
    "seed": _value("a whole number", int),
    "seconds": _SECONDS,
    "planned": _COUNT,
    "stale_known": _TEXTS,
    "defects": _list_of(
        _record(Defect, {"name": _TEXT}, cause=_TEXT, fixed=_TEXT, workaround=_TEXT)
    ),
    "tables": _list_of(_TABLE),
    "cards": _list_of(_COUNT),
    "shard": _part(first=1),
    "rank": _part(first=0),
}
_REPORT = _record(
    Report,
    {**_REQUIRED, "cases": _list_of(_CASE)},
    **_OPTIONAL,
    runs=_list_of(_record(Report, _REQUIRED, **_OPTIONAL)),
)


def load_report(path: Path) -> Report:
    document = _parse(read_limited(path, "results", MAX_BYTES), path)
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise UsageError(f'{path} is not a results file of these suites: it has no "format" number')
    if document["format"] != FORMAT:
        newer = "a newer " if document["format"] > FORMAT else ""
        raise UsageError(
            f"{path} is in {newer}format {document['format']}, and this accel-testkit reads "
            f"format {FORMAT}{': upgrade it' if newer else ''}"
        )
    try:
        report: Report = _REPORT(document)
        _fill_in(report)
    except _Invalid as invalid:
        raise UsageError(
            f"{path} is not a valid results file: {invalid.where.lstrip('.')} {invalid}"
        ) from None
    return report


def _parse(data: bytes, path: Path) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        text = error.doc.strip()
        if not text:
            cause = "is empty"
        elif not text.startswith("{"):
            cause = f"is not a results file: it is not JSON, and begins {text[:20]!r}"
        elif error.msg != "Extra data" and (
            not text.endswith("}") or error.pos >= len(text) or "Unterminated" in error.msg
        ):
            cause = f"is truncated: it breaks off after {len(data)} bytes; copy or make it again"
        else:
            cause = f"is damaged at line {error.lineno}, column {error.colno}: {error.msg}"
    except UnicodeDecodeError as error:
        cause = f"is not a results file: byte {error.start} is not UTF-8 text"
        if error.end == len(error.object):
            cause = "is truncated: it breaks off inside a character"
    except (RecursionError, ValueError):
        cause = "is not a results file: its nesting or its numbers are beyond all bounds"
    raise UsageError(f"{path} {cause}")


def _fill_in(report: Report) -> None:
    """Format 1 requires few keys, and the others follow from them."""
    runs = report.each_run()
    for run in runs:
        run.hardware = run.hardware or (run.device if run.qualified else "")
    for index, case in enumerate(report.cases):
        if case.run >= len(runs):
            raise _Invalid("names a run that the file lacks").within(f"cases[{index}].run")
        case.suite, case.node = runs[case.run].suite, runs[case.run].node
        case.area = case.area or area_of(case.id)
