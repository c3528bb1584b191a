"""Reads cases in TTK's CSV format."""

from __future__ import annotations

import difflib
import math
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from sparse_mla_specs.errors import ArgumentError, CaseFileError, MemoryLimitError, require
from sparse_mla_specs.generation.case import Case, TensorSpec
from sparse_mla_specs.generation.inputs import Recipe, check_range
from sparse_mla_specs.generation.relations import BATCH_COLUMNS, related_samples
from sparse_mla_specs.limits import DEFAULT_MEMORY_LIMIT
from sparse_mla_specs.spec.signature import ACLNN_API, ATTRIBUTES, FROM_ACLNN, TENSORS, TORCH_API
from sparse_mla_specs.spec.validation import check_structure
from sparse_mla_specs.ttk.attributes import (
    check_stated_mode,
    given_ranges,
    given_values,
    torch_names,
)
from sparse_mla_specs.ttk.csv_table import Row, read_table
from sparse_mla_specs.ttk.literals import parse_literal

MAX_PROBLEMS = 20
MAX_NAME_LENGTH = 200
SHAPES, DTYPES, RANGES = "tensor_view_shapes", "tensor_dtypes", "input_data_ranges"
STRIDES, OFFSETS, STORAGES = "tensor_view_strides", "tensor_view_offsets", "tensor_storage_shapes"
SLICES = "batch_slice_info"

_DTYPES = {
    "bfloat16": torch.bfloat16,
    "bf16": torch.bfloat16,
    "float16": torch.float16,
    "fp16": torch.float16,
    "float32": torch.float32,
    "fp32": torch.float32,
    "float": torch.float32,
    "int32": torch.int32,
}
_SWITCHES = dict.fromkeys(("", "true", "1", "1.0", "yes", "y"), True)
_SWITCHES |= dict.fromkeys(("false", "0", "0.0", "no", "n"), False)
_KNOWN_ATTRIBUTES = {*ATTRIBUTES, *FROM_ACLNN, *TENSORS, *(f"{name}_values" for name in TENSORS)}


class _BadCell(Exception):
    """Its arguments are the column and what is wrong."""


def read_cases(
    path: str | os.PathLike[str], memory_limit: int = DEFAULT_MEMORY_LIMIT
) -> list[Case]:
    """Return the enabled cases, or raise CaseFileError with each bad row's line and column."""
    cases, problems = [], []
    lines: dict[str, int] = {}
    for row in read_table(Path(path), required=(SHAPES, DTYPES, "attributes")):
        try:
            if (case := _read_row(row, memory_limit)) is None:
                continue
            if lines.setdefault(case.name, row.line) != row.line:
                raise _BadCell("testcase_name", f"{case.name!r} is also on line {lines[case.name]}")
            cases.append(case)
        except _BadCell as bad:
            column, problem = bad.args
            problems.append(f"{path}: {row.place(column)}: {problem}")
        if len(problems) == MAX_PROBLEMS:
            problems.append(f"{path}: stopped after {MAX_PROBLEMS} bad rows")
            break
    if problems or not cases:
        raise CaseFileError("\n".join(problems) or f"{path}: no enabled case")
    return cases


@contextmanager
def _blaming(column: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _BadCell(column, str(error)) from None


def _literal(row: Row, column: str, kinds: Any, described: str) -> Any:
    with _blaming(column):
        value = parse_literal(row[column])
    if value is not None and not isinstance(value, kinds):
        raise _BadCell(column, f"must be {described}, got {row[column][:60]!r}")
    return value


def _read_row(row: Row, memory_limit: int) -> Case | None:
    if any(row.cells[len(row.header) :]):
        counts = f"the row has {len(row.cells)} cells and the header {len(row.header)}"
        raise _BadCell(row.header[-1], f"{counts}; put double quotes round cells with commas")
    enabled = _SWITCHES.get(row["is_enabled"].lower())
    if enabled is None:
        raise _BadCell("is_enabled", f"must be True or False, got {row['is_enabled'][:60]!r}")
    if not enabled:
        return None
    if row["api_name"].lower() not in ("", TORCH_API, ACLNN_API.lower()):
        raise _BadCell(
            "api_name", f"must be {TORCH_API} or {ACLNN_API}, got {row['api_name'][:80]!r}"
        )
    name = " ".join(row["testcase_name"].split()) or f"line_{row.line}"
    if len(name) > MAX_NAME_LENGTH:
        raise _BadCell("testcase_name", f"must have at most {MAX_NAME_LENGTH} characters")
    if controls := [letter for letter in name if unicodedata.category(letter) == "Cc"]:
        raise _BadCell("testcase_name", f"holds the control character {controls[0]!r}")

    tensors, attributes = _tensors(row), _attributes(row)
    with _blaming(RANGES):
        ranges = given_ranges(_literal(row, RANGES, tuple | list, "a tuple of ranges"))
    own = {key: value for key, value in attributes.items() if key in ATTRIBUTES}
    batch = {column: _literal(row, column, tuple | list, "a tuple") for column in BATCH_COLUMNS}
    with _blaming(SLICES):
        recipe = Recipe(given_values(attributes), ranges, related=related_samples(batch))
    case = Case(name, tensors, own, recipe, _soc_series(row))
    _check(case, attributes, memory_limit)
    return case


def _check(case: Case, attributes: dict[str, Any], memory_limit: int) -> None:
    try:
        case.check(memory_limit)
    except MemoryLimitError as error:
        raise _BadCell(SHAPES, f"{error}; raise it with --memory-limit") from None
    except ArgumentError as error:
        raise _BadCell(_column_at_fault(case, error), str(error)) from None
    with _blaming("attributes"):
        check_stated_mode(case.sketch(), attributes)
    with _blaming(RANGES):
        for name in case.recipe.ranges.keys() & case.tensors.keys():
            check_range(name, case.recipe.ranges[name], case.tensors[name].dtype)


def _column_at_fault(case: Case, error: ArgumentError) -> str:
    try:
        check_structure(case.sketch())
    except ArgumentError:
        if error.argument in TENSORS:
            return DTYPES if "got torch." in error.rule else SHAPES
    return SLICES if error.argument == SLICES else "attributes"


def _attributes(row: Row) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for column in ("attributes", *(f"attributes{number}" for number in range(1, 10))):
        more = _literal(row, column, dict, "a dict") or {}
        with _blaming(column):
            for key in more.keys() - _KNOWN_ATTRIBUTES:
                # Cases carry other tools' attributes too, so only near misses are refused.
                near = difflib.get_close_matches(str(key)[:80], _KNOWN_ATTRIBUTES, 1, cutoff=0.9)
                if near and not str(key).endswith("_indices_mode"):
                    raise ValueError(f"{key!r} is not an attribute; did you mean {near[0]!r}?")
            attributes |= torch_names(more)
    return attributes


def _soc_series(row: Row) -> tuple[str, ...]:
    if not row["soc_series"].startswith(("(", "[", "'", '"')):
        return tuple(word for word in row["soc_series"].replace(",", " ").split() if word != "None")
    series = _literal(row, "soc_series", tuple | list | str, "a tuple of SoC names")
    return (series,) if isinstance(series, str) else tuple(map(str, series))


def _slots(row: Row, column: str) -> list[Any]:
    """Return one entry for each input. The two outputs of an aclnn row are dropped."""
    entries = list(_literal(row, column, tuple | list, "a tuple with an entry per tensor") or ())
    if len(entries) in (len(TENSORS), len(TENSORS) + 2):
        return entries[: len(TENSORS)]
    if entries or column in (SHAPES, DTYPES):
        raise _BadCell(column, f"must have 18 entries (20 for aclnn), got {len(entries)}")
    return [None] * len(TENSORS)


def _sizes(name: str, sizes: Any) -> tuple[int, ...]:
    holds = isinstance(sizes, tuple | list) and len(sizes) <= 8
    holds = holds and all(type(size) is int and 0 <= size < 2**48 for size in sizes)
    require(holds, name, f"must be a tuple of sizes, got {sizes!r:.60}")
    return tuple(sizes)


def _tensors(row: Row) -> dict[str, TensorSpec]:
    columns = [_slots(row, column) for column in (SHAPES, DTYPES, STRIDES, OFFSETS, STORAGES)]
    # The suite sizes and fills the metadata itself.
    tensors = {
        name: _tensor(name, shape, *rest)
        for name, shape, *rest in zip(TENSORS, *columns, strict=True)
        if shape is not None and name != "metadata"
    }
    if "q" not in tensors:
        raise _BadCell(SHAPES, "q: is required")
    return tensors


def _tensor(
    name: str, shape: Any, dtype: Any, strides: Any, offset: Any, storage: Any
) -> TensorSpec:
    with _blaming(SHAPES):
        shape = _sizes(name, shape)
        require(all(shape), name, f"must have no empty axis, got {shape}")
    with _blaming(DTYPES):
        known = _DTYPES.get(str(dtype).lower().removeprefix("torch."))
        require(known, name, f"must be one of {', '.join(_DTYPES)}, got {dtype!r:.60}")
        assert known
    with _blaming(OFFSETS):
        (offset,) = _sizes(name, [offset or 0])
    with _blaming(STRIDES):
        strides = _sizes(name, strides) if strides else None
        if strides:
            require(len(strides) == len(shape), name, f"needs {len(shape)} strides")
            require(not _overlaps(shape, strides), name, f"strides {strides} make elements overlap")
    with _blaming(STORAGES):
        size = math.prod(_sizes(name, storage)) if storage else 0
        spec = TensorSpec(shape, known, strides, offset, size)
        require(
            not size or spec.reach <= size, name, f"has {size} elements, but needs {spec.reach}"
        )
    return spec


def _overlaps(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    reach = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False
