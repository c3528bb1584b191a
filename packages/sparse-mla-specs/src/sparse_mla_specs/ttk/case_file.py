"""Reads cases from a table in TTK's format, or from a table of parameters."""

from __future__ import annotations

import difflib
import math
import os
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sparse_mla_specs.errors import (
    ArgumentError,
    CaseFileError,
    DtypeError,
    MemoryLimitError,
    require,
)
from sparse_mla_specs.generation.case import Case, TensorSpec
from sparse_mla_specs.generation.inputs import check_range
from sparse_mla_specs.generation.relations import BATCH_COLUMNS, seeded_samples
from sparse_mla_specs.limits import DEFAULT_MEMORY_LIMIT
from sparse_mla_specs.spec.signature import ACLNN_API, ATTRIBUTES, FROM_ACLNN, TENSORS, TORCH_API
from sparse_mla_specs.spec.validation import check_structure
from sparse_mla_specs.ttk.attributes import (
    RECIPE_ATTRIBUTES,
    check_stated_mode,
    given_ranges,
    parse_dtype,
    parse_switch,
    read_recipe,
    torch_names,
)
from sparse_mla_specs.ttk.csv_table import BadCell, Row, blaming, column_name, read_table
from sparse_mla_specs.ttk.literals import parse_literal
from sparse_mla_specs.ttk.parameter_table import REQUIRED, expand_parameters

MAX_PROBLEMS = 20
MAX_NAME_LENGTH = 200
SHAPES, DTYPES, RANGES = "tensor_view_shapes", "tensor_dtypes", "input_data_ranges"
STRIDES, OFFSETS, STORAGES = "tensor_view_strides", "tensor_view_offsets", "tensor_storage_shapes"
SLICES = "batch_slice_info"

_NAME_COLUMNS = ("testcase_name", "testcase_prefix", "case_name", "tc_prefix")
_TOTAL_LABELS = ("total", "totals", "grand_total", "subtotal", "sum", "合计", "总计", "小计")
_KNOWN_ATTRIBUTES = {
    *ATTRIBUTES,
    *FROM_ACLNN,
    *TENSORS,
    *RECIPE_ATTRIBUTES,
    *(f"{name}_values" for name in TENSORS),
}


def read_cases(
    path: str | os.PathLike[str],
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    *,
    sheet: str | None = None,
) -> list[Case]:
    """Return the enabled cases, or raise CaseFileError with each bad row's line and column.

    A row that is valid but cannot be run, as one for another API or over the memory limit, becomes
    a case whose `unsupported` says why. Of a workbook, the first sheet with a table is read unless
    `sheet` names another.
    """
    return read_rows(path, sheet, REQUIRED, partial(_read_row, memory_limit=memory_limit))


def read_rows(
    path: str | os.PathLike[str],
    sheet: str | None,
    parameters: Sequence[str],
    read_row: Callable[[Row, str], Case],
) -> list[Case]:
    """`parameters` are the columns that a parameter table needs. `read_row` also gets the name."""
    cases, problems = [], []
    lines: dict[str, int] = {}
    for row in read_table(Path(path), (SHAPES, DTYPES, "attributes"), parameters, sheet):
        try:
            if not _is_enabled(row):
                continue
            case = read_row(row, _name(row))
            if lines.setdefault(case.name, row.line) != row.line:
                if SHAPES in row.header:
                    raise BadCell(
                        "testcase_name", f"{case.name!r} is also on line {lines[case.name]}"
                    )
                # In the vendor's parameter tables, a name is only a prefix.
                case = replace(case, name=f"{case.name}_line_{row.line}")
            cases.append(case)
        except BadCell as bad:
            column, problem = bad.args
            problems.append(f"{path}: {row.place(column)}: {problem}")
        if len(problems) == MAX_PROBLEMS:
            problems.append(f"{path}: stopped after {MAX_PROBLEMS} bad rows")
            break
    if problems or not cases:
        raise CaseFileError("\n".join(problems) or f"{path}: no enabled case")
    return cases


def literal_cell(row: Row, column: str, kinds: Any, described: str) -> Any:
    with blaming(column):
        value = parse_literal(row[column])
    if value is not None and not isinstance(value, kinds):
        raise BadCell(column, f"must be {described}, got {row[column][:60]!r}")
    return value


def _is_enabled(row: Row) -> bool:
    if any(row.cells[len(row.header) :]):
        counts = f"the row has {len(row.cells)} cells and the header {len(row.header)}"
        raise BadCell(row.header[-1], f"{counts}; put double quotes round cells with commas")
    if SHAPES not in row.header and column_name(row.cells[0]) in _TOTAL_LABELS:
        raise BadCell(row.header[0], f"{row.cells[0]!r} looks like a sum; delete or rename the row")
    with blaming("is_enabled"):
        return parse_switch(row["is_enabled"] or True)


def _read_row(row: Row, name: str, memory_limit: int) -> Case:
    if row["api_name"].lower() not in ("", TORCH_API, ACLNN_API.lower()):
        reason = f"the row is for {row['api_name'][:80]!r}, not for {TORCH_API} or {ACLNN_API}"
        return Case(name, {}, {}, unsupported=reason)
    if row["manual_tensor_binaries"] not in ("", "None", "()"):
        return Case(name, {}, {}, unsupported="inputs from manual_tensor_binaries are not read")

    if SHAPES in row.header:
        tensors, attributes = read_tensors(row, TENSORS), _attributes(row)
    else:
        tensors, attributes = expand_parameters(row)
        attributes |= _attributes(row)
    with blaming(RANGES):
        ranges = given_ranges(literal_cell(row, RANGES, tuple | list, "a tuple of ranges"))
    batch = {column: literal_cell(row, column, tuple | list, "a tuple") for column in BATCH_COLUMNS}
    with blaming(SLICES):
        seeded_samples(batch)
    with blaming("attributes"):
        recipe = read_recipe(attributes | batch, ranges)
    own = {key: value for key, value in attributes.items() if key in ATTRIBUTES}
    case = Case(name, tensors, own, recipe, soc_series(row))
    try:
        _check(row, case, attributes, memory_limit)
    except MemoryLimitError as error:
        return Case(name, {}, {}, unsupported=f"{error}; raise it with --memory-limit")
    return case


def _name(row: Row) -> str:
    stated = next((row[column] for column in _NAME_COLUMNS if row[column]), "")
    name = " ".join(stated.split()) or f"line_{row.line}"
    if len(name) > MAX_NAME_LENGTH:
        raise BadCell("testcase_name", f"must have at most {MAX_NAME_LENGTH} characters")
    if controls := [letter for letter in name if unicodedata.category(letter) == "Cc"]:
        raise BadCell("testcase_name", f"holds the control character {controls[0]!r}")
    return name


def _check(row: Row, case: Case, attributes: dict[str, Any], memory_limit: int) -> None:
    try:
        case.check(memory_limit)
    except ArgumentError as error:
        column = _column_at_fault(case, error) if SHAPES in row.header else error.argument
        raise BadCell(column, str(error)) from None
    with blaming("attributes"):
        check_stated_mode(case.meta_call(), attributes)
    with blaming(RANGES):
        for name in case.recipe.ranges.keys() & case.tensors.keys():
            check_range(name, case.recipe.ranges[name], case.tensors[name].dtype)


def _column_at_fault(case: Case, error: ArgumentError) -> str:
    try:
        check_structure(case.meta_call())
    except ArgumentError:
        if error.argument in TENSORS:
            return DTYPES if isinstance(error, DtypeError) else SHAPES
    return SLICES if error.argument == SLICES else "attributes"


def _attributes(row: Row) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for column in ("attributes", *(f"attributes{number}" for number in range(1, 10))):
        more = literal_cell(row, column, dict, "a dict") or {}
        with blaming(column):
            for key in more.keys() - _KNOWN_ATTRIBUTES:
                # Cases carry other tools' attributes too, so only near misses are refused.
                near = difflib.get_close_matches(str(key)[:80], _KNOWN_ATTRIBUTES, 1, cutoff=0.9)
                if near:
                    raise ValueError(f"{key!r} is not an attribute; did you mean {near[0]!r}?")
            attributes |= torch_names(more)
    return attributes


def soc_series(row: Row) -> tuple[str, ...]:
    if not row["soc_series"].startswith(("(", "[", "'", '"')):
        return tuple(word for word in row["soc_series"].replace(",", " ").split() if word != "None")
    series = literal_cell(row, "soc_series", tuple | list | str, "a tuple of SoC names")
    return (series,) if isinstance(series, str) else tuple(map(str, series))


def _slots(row: Row, column: str, count: int) -> list[Any]:
    """Return one entry for each input. The two outputs of an aclnn row are dropped."""
    entries = list(
        literal_cell(row, column, tuple | list, "a tuple with an entry per tensor") or ()
    )
    is_short = len(entries) < count and column not in (SHAPES, DTYPES)
    if not is_short and len(entries) not in (count, count + 2):
        wanted = f"{count} entries ({count + 2} for aclnn)"
        raise BadCell(column, f"must have {wanted}, got {len(entries)}")
    return (entries + [None] * count)[:count]


def _sizes(name: str, sizes: Any) -> tuple[int, ...]:
    holds = isinstance(sizes, tuple | list) and len(sizes) <= 8
    holds = holds and all(type(size) is int and 0 <= size < 2**48 for size in sizes)
    require(holds, name, f"must be a tuple of sizes, got {sizes!r:.60}")
    return tuple(sizes)


def read_tensors(row: Row, names: Sequence[str]) -> dict[str, TensorSpec]:
    columns = [
        _slots(row, column, len(names)) for column in (SHAPES, DTYPES, STRIDES, OFFSETS, STORAGES)
    ]
    # The suite sizes and fills the metadata itself.
    tensors = {
        name: _tensor(name, shape, *rest)
        for name, shape, *rest in zip(names, *columns, strict=True)
        if shape is not None and name != "metadata"
    }
    if names[0] not in tensors:
        raise BadCell(SHAPES, f"{names[0]}: is required")
    return tensors


def _tensor(
    name: str, shape: Any, dtype: Any, strides: Any, offset: Any, storage: Any
) -> TensorSpec:
    with blaming(SHAPES):
        shape = _sizes(name, shape)
        require(all(shape), name, f"must have no empty axis, got {shape}")
    try:
        known = parse_dtype(dtype)
    except ValueError as error:
        raise BadCell(DTYPES, f"{name}: {error}") from None
    with blaming(OFFSETS):
        (offset,) = _sizes(name, [offset or 0])
    with blaming(STRIDES):
        strides = _sizes(name, strides) if strides else None
        if strides:
            require(len(strides) == len(shape), name, f"needs {len(shape)} strides")
            require(not _overlaps(shape, strides), name, f"strides {strides} make elements overlap")
    with blaming(STORAGES):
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
