"""Reads the sheets of an Excel workbook as lines of text cells."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from xml.parsers import expat

import openpyxl
from openpyxl.utils import range_boundaries

from sparse_mla_specs.errors import CaseFileError

MAX_UNPACKED_BYTES = 32 * 2**20
MAX_CELLS = 2_000_000
# openpyxl streams rows and shared strings, and holds all other XML elements at once.
MAX_HELD_ELEMENTS = 200_000
MAX_STREAMED_ELEMENTS = 1_100_000
# Stands for a formula that was saved without its result. It is an error in any cell that is read.
UNCALCULATED = "#UNCALCULATED: recalculate the formula and save again"
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")

Lines = list[list[str]]


def read_sheets(path: Path, data: bytes, wanted: str | None) -> Iterator[tuple[str, Lines]]:
    """Yield the title and the cells of the sheet wanted, or else of each visible sheet."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile reads no more of a member than this declared size.
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                limit = f"{MAX_UNPACKED_BYTES >> 20} MiB"
                raise CaseFileError(f"{path}: unpacks to over the limit of {limit}; split it")
            _check_elements(path, archive)
            cells_left = MAX_CELLS
            with closing(_load(data, True)) as values, closing(_load(data, False)) as formulas:
                for title in _titles(path, values, wanted):
                    lines = _lines(path, values[title], formulas[title], cells_left)
                    cells_left -= sum(max(len(line), 1) for line in lines)
                    # openpyxl's streaming reader does not report merged cells.
                    _fill_merged_cells(lines, archive.read(values[title]._worksheet_path))
                    yield title, lines
    except CaseFileError:
        raise
    except Exception as error:  # openpyxl lets out whatever its zip and XML parsers raise.
        raise CaseFileError(f"{path}: not a readable .xlsx workbook: {error}") from None


def _check_elements(path: Path, archive: zipfile.ZipFile) -> None:
    """Count before openpyxl builds: an element of four bytes costs it hundreds."""
    held = streamed = 0
    held_outside: list[int] = []

    def start(name: str, _: object) -> None:
        nonlocal held, streamed
        if name.endswith(("}row", "}si")):
            held_outside.append(held)
            streamed += 1
        held += 1
        if held > MAX_HELD_ELEMENTS or streamed > MAX_STREAMED_ELEMENTS:
            raise CaseFileError(f"{path}: has too many rows, styles or cells in a row; split it")

    def end(name: str) -> None:
        nonlocal held
        if name.endswith(("}row", "}si")):
            held = held_outside.pop()

    def refuse_entity(*_: object) -> None:
        raise ValueError("it declares an XML entity")

    for member in archive.infolist():
        if member.filename == "xl/calcChain.xml":
            continue  # It has an element for each formula, and is not read.
        parser = expat.ParserCreate(namespace_separator="}")
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.EntityDeclHandler = refuse_entity
        with suppress(expat.ExpatError):  # Pictures are members too.
            parser.Parse(archive.read(member), True)


def _load(data: bytes, data_only: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)


def _titles(path: Path, book: Any, wanted: str | None) -> list[str]:
    if wanted is None:
        return [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    titles = [sheet.title for sheet in book.worksheets]
    found = [title for title in titles if title.strip().casefold() == wanted.strip().casefold()]
    if not found:
        raise CaseFileError(f"{path}: no sheet is named {wanted!r}; there are {titles}")
    return [wanted] if wanted in found else found[:1]


def _lines(path: Path, values: Any, formulas: Any, most_cells: int) -> Lines:
    # Some programs write wrong dimensions, which would cut rows off.
    values.reset_dimensions()
    formulas.reset_dimensions()
    lines, cells = [], 0
    for row, formula_row in zip(values.rows, formulas.rows, strict=True):
        cells += max(len(row), 1)
        if cells > most_cells:
            raise CaseFileError(
                f"{path}: the sheets up to {values.title!r} have over {MAX_CELLS:,} cells; "
                "delete unused rows, or name one sheet"
            )
        lines.append([_text(*pair) for pair in zip(row, formula_row, strict=True)])
    return lines


def _text(cell: Any, as_formula: Any) -> str:
    if cell.value is not None:
        return str(cell.value).replace("_x000D_", "").strip()
    is_uncalculated = as_formula.data_type == "f" and cell.data_type == "n"
    return UNCALCULATED if is_uncalculated else ""


def _fill_merged_cells(lines: Lines, sheet_xml: bytes) -> None:
    """Only the first cell of a merged range holds the value that all of them show."""
    filled = 0
    for reference in _MERGED_RANGE.findall(sheet_xml):
        left, top, right, bottom = (bound or 1 for bound in range_boundaries(reference.decode()))
        rows = lines[top - 1 : bottom]
        if not rows or len(rows[0]) < left or sum(map(bool, rows[0])) < 2:
            continue  # A title or a note across the table.
        filled += right * len(rows)
        if filled > MAX_CELLS:
            raise ValueError(f"its merged ranges cover over {MAX_CELLS:,} cells")
        value = rows[0][left - 1]
        for row in rows:
            row.extend([""] * (right - len(row)))
            row[left - 1 : right] = [value] * (right - left + 1)
