"""From JSON to the dataclasses of `results`. cattrs walks them; here are only our own rules."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Any, get_origin

import cattrs
from cattrs.cols import list_structure_factory
from cattrs.gen import make_dict_structure_fn, override

from accel_testkit.context import LEVELS
from accel_testkit.errors import Exit
from accel_testkit.results import CardAddress, Part, Report, Table, Verdict

MAX_SECONDS = 1e9
Hook = Callable[[Any, Any], Any]
_converter = cattrs.Converter()


@dataclass
class _Finding:
    severity: str
    what: str
    mend: str


@dataclass
class _Doctor:
    node: str = ""
    system: str = ""
    chip: str = ""
    compiler: str = ""
    versions: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    findings: list[_Finding] = field(default_factory=list)
    cards: list[CardAddress] = field(default_factory=list)


@dataclass
class _Environment:
    """The keys that the testkit reads. A suite's probe adds others."""

    device: str
    simulated: bool
    node: str = ""
    node_name: str = ""
    node_number: int = 0
    boot: str = ""
    cards: int = 0
    versions: dict[str, Any] = field(default_factory=dict)
    doctor: _Doctor | None = None


def structure_report(document: Mapping[str, Any]) -> Report:
    """Raises `ValueError`, which says where the first wrong value is."""
    try:
        report = _converter.structure(document, Report)
    except cattrs.BaseValidationError as error:
        first = cattrs.transform_error(error, path="", format_exception=_explain)[0]
        problem, _, where = first.rpartition(" @ ")
        raise ValueError(f"{where.lstrip('.')} {problem}") from None
    except RecursionError:
        raise ValueError("its runs are nested beyond all bounds") from None
    for key in ("complete", "cases"):
        if document.get(key) is None:
            raise ValueError(f"{key} is missing")
    return report


def _explain(error: BaseException, _: object) -> str:
    return "is missing" if isinstance(error, KeyError) else str(error)


def _must_be(expected: str, holds: Callable[[Any], bool]) -> Hook:
    """cattrs alone would convert, and so take the text "false" for true."""

    def check(value: Any, _: Any) -> Any:
        if not holds(value):
            raise ValueError(f"is {reprlib.repr(value)}, but must be {expected}")
        return value

    return check


def _one_of(choices: Mapping[Any, Any]) -> Hook:
    names = ", ".join(map(str, choices))
    check = _must_be(f"one of {names}", lambda value: value in list(choices))
    return lambda value, kind: choices[check(value, kind)]


_object = _must_be("an object", lambda value: type(value) is dict)
_list = _must_be("a list", lambda value: type(value) is list)


def _without_nulls(value: Any) -> dict[str, Any]:
    return {key: item for key, item in _object(value, dict).items() if item is not None}


def _environment(value: Any, _: Any) -> dict[str, Any]:
    _converter.structure(value, _Environment)
    environment = _without_nulls(value)
    if "doctor" in environment:
        environment["doctor"] = _without_nulls(environment["doctor"])
    versions = _without_nulls(environment.get("versions", {}))
    return environment | {"versions": {name: str(item) for name, item in versions.items()}}


def _part(first: int) -> Hook:
    def structure(value: Any, _: Any) -> Part:
        part = _converter.structure(value, Part)
        if not first <= part.index < first + part.count:
            raise ValueError(f"is {part.index} of {part.count}, which cannot be")
        return part

    return structure


def _rows(value: Any, _: Any) -> list[list[str]]:
    return [list(map(str, row)) for row in _converter.structure(value, list[list[Any]])]


_FIELD_HOOKS: dict[type, dict[str, Hook]] = {
    Table: {"rows": _rows},
    Report: {
        "environment": _environment,
        "level": _one_of({level: level for level in LEVELS}),
        "seed": _must_be("a whole number", lambda value: type(value) is int),
        "shard": _part(first=1),
        "rank": _part(first=0),
        "runs": lambda value, _: _converter.structure(value, list[Report]),
    },
}
_TYPE_HOOKS: dict[type, Hook] = {
    str: _must_be("text", lambda value: type(value) is str),
    bool: _must_be("true or false", lambda value: type(value) is bool),
    int: _must_be("a whole number, not below 0", lambda value: type(value) is int and value >= 0),
    float: _must_be(
        "a number, not below 0",
        lambda value: type(value) in (int, float) and 0 <= value < MAX_SECONDS,
    ),
    Verdict: _one_of({verdict.value: verdict for verdict in Verdict}),
    Exit: _one_of({status.value: status for status in Exit}),
}


def _dataclass_hook(kind: type) -> Hook:
    """Keys that this version does not know are passed over, and null counts as absent."""
    hooks = _FIELD_HOOKS.get(kind, {})
    overrides: dict[str, Any] = {name: override(struct_hook=hook) for name, hook in hooks.items()}
    structure: Hook = make_dict_structure_fn(kind, _converter, **overrides)
    return lambda value, _: structure(_without_nulls(value), kind)


def _is_generic(origin: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) is origin


def _list_hook(kind: type) -> Hook:
    structure = list_structure_factory(kind, _converter)
    return lambda value, _: structure(_list(value, kind), kind)


for _kind, _hook in _TYPE_HOOKS.items():
    _converter.register_structure_hook(_kind, _hook)
_converter.register_structure_hook_func(_is_generic(dict), _object)
_converter.register_structure_hook_factory(_is_generic(list), _list_hook)
_converter.register_structure_hook_factory(is_dataclass, _dataclass_hook)
