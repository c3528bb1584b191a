"""Reads case files for the operators of `operators.table`."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from sparse_mla_specs.errors import ArgumentError, MemoryLimitError, require
from sparse_mla_specs.generation.case import Case
from sparse_mla_specs.generation.inputs import Recipe
from sparse_mla_specs.operators.base import Operator
from sparse_mla_specs.operators.table import OPERATORS, load_operator
from sparse_mla_specs.spec.validation import check_integer
from sparse_mla_specs.ttk.attributes import given_values
from sparse_mla_specs.ttk.case_file import (
    RANGES,
    SHAPES,
    literal_cell,
    read_rows,
    read_tensors,
    soc_series,
)
from sparse_mla_specs.ttk.csv_table import BadCell, Row, blaming


def read_operator_cases(
    path: str | os.PathLike[str], name: str, chip: str, memory_limit: int, sheet: str | None = None
) -> list[Case]:
    """As `read_cases`. The chip decides the dtypes that a parameter table leaves open."""
    operator = load_operator(name)
    apis = ["", *(f"torch.ops.{home}".lower() for home in OPERATORS[name].homes)]

    def read_row(row: Row, title: str) -> Case:
        if row["api_name"].lower() not in apis:
            return Case(title, {}, {}, unsupported=f"the row is for {row['api_name'][:80]!r}")
        if row["manual_tensor_binaries"] not in ("", "None", "()"):
            return Case(
                title, {}, {}, unsupported="inputs from manual_tensor_binaries are not read"
            )
        try:
            if SHAPES in row.header:
                case = _from_tensors(operator, row, title)
            else:
                case = operator.from_parameters(title, row, chip)
            if not case.unsupported:
                operator.inputs(case, 0, memory_limit)
        except MemoryLimitError as error:
            return Case(title, {}, {}, unsupported=f"{error}; raise it with --memory-limit")
        except ArgumentError as error:
            column = SHAPES if error.argument in operator.tensors else "attributes"
            raise BadCell(column if SHAPES in row.header else error.argument, str(error)) from None
        except TypeError as error:  # A required tensor is None.
            raise BadCell(SHAPES, str(error)) from None
        return replace(case, soc_series=soc_series(row))

    return read_rows(path, sheet, operator.required_columns, read_row)


def operator_recipe(
    operator: Operator, attributes: Mapping[str, Any], ranges: Sequence[Any] | None
) -> Recipe:
    """`ranges` has an entry for each tensor, or one for all."""
    entries = list(ranges or ())
    if entries and all(isinstance(end, Real) for end in entries):
        entries = [entries]
    if len(entries) == 1:
        entries *= len(operator.tensors)
    stated = {}
    for name, entry in zip(operator.tensors, entries, strict=False):
        is_list = isinstance(entry, tuple | list)
        if entry is None or (is_list and all(end is None for end in entry)):
            continue
        holds = is_list and len(entry) >= 2 and all(isinstance(end, Real) for end in entry)
        require(holds, name, f"its range must be (low, high), got {entry!r:.60}")
        stated[name] = tuple(entry)
    seed = attributes.get("seed") or 0
    check_integer("seed", seed, -(2**64), 2**64)
    return Recipe(given_values(attributes, operator.tensors), stated, seed=seed)


def _from_tensors(operator: Operator, row: Row, name: str) -> Case:
    attributes: dict[str, Any] = {}
    for column in ("attributes", *(f"attributes{number}" for number in range(1, 10))):
        attributes |= literal_cell(row, column, dict, "a dict") or {}
    known = {*operator.attributes, *operator.tensors, *(f"{t}_values" for t in operator.tensors)}
    for key in attributes.keys() - known:
        if near := difflib.get_close_matches(str(key)[:80], known, 1, cutoff=0.9):
            raise BadCell("attributes", f"{key!r} is not an attribute; did you mean {near[0]!r}?")
    with blaming(RANGES):
        ranges = literal_cell(row, RANGES, tuple | list, "a tuple of ranges")
        recipe = operator_recipe(operator, attributes, ranges)
    own = {key: value for key, value in attributes.items() if key in operator.attributes}
    return Case(name, read_tensors(row, operator.tensors), own, recipe)
