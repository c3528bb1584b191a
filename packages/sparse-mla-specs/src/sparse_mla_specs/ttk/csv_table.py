"""Reads a CSV file or a workbook, as spreadsheets save them, into rows of named cells."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from accel_testkit.files import decode
from sparse_mla_specs.errors import CaseFileError
from sparse_mla_specs.ttk.workbook import read_sheets

MAX_FILE_BYTES = 16 * 2**20
_HEADER_WITHIN_LINES = 50
_DELIMITERS = ",;\t|"

Columns = Collection[str]
NumberedLines = Iterable[tuple[int, list[str]]]


class BadCell(Exception):
    """Its arguments are the column and what is wrong."""


@contextmanager
def blaming(column: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadCell(column, str(error)) from None


@dataclass(frozen=True)
class Row:
    line: int
    """Where the row starts, from 1."""
    header: list[str]
    cells: list[str]
    sheet: str | None = None

    def __getitem__(self, column: str) -> str:
        """A column that the file or the row lacks is empty."""
        return dict(zip(self.header, self.cells, strict=False)).get(column, "")

    def place(self, column: str) -> str:
        number = f" {self.header.index(column) + 1}" if column in self.header else ""
        line = f"sheet {self.sheet!r}, row" if self.sheet else "line"
        return f"{line} {self.line}, column{number} ({column})"


def read_table(
    path: Path, required: Columns, alternative: Columns = (), sheet: str | None = None
) -> Iterator[Row]:
    """Yield the rows below the header, which has the `required` or the `alternative` columns."""
    data, known = _read_bytes(path), {*required, *alternative}
    if data.startswith(b"PK\x03\x04"):
        tables = (
            (title, list(enumerate(lines, start=1)))
            for title, lines in read_sheets(path, data, sheet)
        )
        for title, numbered in tables:
            if start := _header_line(numbered[:_HEADER_WITHIN_LINES], known)[1]:
                yield from _rows(path, numbered[start - 1 :], required, alternative, title)
                return
    elif sheet is not None:
        raise CaseFileError(f"{path}: this is no workbook, so it has no sheet {sheet!r}")
    else:
        lines = io.StringIO(_decode(path, data), newline=None).readlines()
        found = {mark: _header_line(_split_each(lines, mark), known) for mark in _DELIMITERS}
        delimiter = max(found, key=lambda mark: found[mark][0])
        if start := found[delimiter][1]:
            yield from _rows(path, _split(path, lines, start, delimiter), required, alternative)
            return
    wanted = " or with ".join(", ".join(columns) for columns in (required, alternative) if columns)
    raise CaseFileError(
        f"{path}: no header with {wanted} in the first {_HEADER_WITHIN_LINES} lines"
    )


def column_name(cell: str) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell))
    return "_".join(words).lower()


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CaseFileError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise CaseFileError(f"{path}: over the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise CaseFileError(f"{path}: an .xls or encrypted workbook; save it as plain .xlsx")
    return data


def _decode(path: Path, data: bytes) -> str:
    text = decode(data)
    if "\0" in text:
        raise CaseFileError(f"{path}: not text, as it holds NUL bytes; save it as CSV in UTF-8")
    return text.rstrip("\x1a")


def _split_each(lines: list[str], delimiter: str) -> NumberedLines:
    """Split the first lines one by one, so that a quote in a title cannot swallow the header."""
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], start=1):
        text = line[: csv.field_size_limit()]
        yield number, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])


def _split(path: Path, lines: list[str], start: int, delimiter: str) -> NumberedLines:
    reader = csv.reader(lines[start - 1 :], delimiter=delimiter, skipinitialspace=True)
    line = start
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num
    except csv.Error as error:
        raise CaseFileError(f"{path}: line {line}: {error}; is a quote left open?") from None


def _header_line(lines: NumberedLines, known: set[str]) -> tuple[int, int]:
    """Return the most known columns that a line names, and that line's number, or (0, 0)."""
    best = 0, 0
    for number, cells in lines:
        count = len(known.intersection(map(column_name, cells)))
        if count > best[0]:
            best = count, number
    return best


def _rows(
    path: Path,
    lines: NumberedLines,
    required: Columns,
    alternative: Columns,
    sheet: str | None = None,
) -> Iterator[Row]:
    """The first line is the header."""
    lines = iter(lines)
    start, titles = next(lines)
    header = [column_name(title) for title in titles]
    wanted = alternative if set(required).isdisjoint(header) else required
    if alternative and set(alternative) <= set(header) and not set(required) <= set(header):
        wanted = alternative
    if missing := [column for column in wanted if column not in header]:
        raise CaseFileError(f"{path}: line {start}: the header lacks {', '.join(missing)}")
    for number, column in enumerate(header):
        if column and column in header[:number]:
            raise CaseFileError(f"{path}: line {start}, column {number + 1}: {column} repeats")
    for line, cells in lines:
        filled = [cell for cell in cells if cell]
        is_comment = len(filled) == 1 and cells[0].startswith(("#", "```"))
        if filled and not is_comment and [column_name(cell) for cell in cells] != header:
            # In a sheet, a cell beside the table is a note. In CSV it is a sign of lost quotes.
            yield Row(line, header, cells[: len(header)] if sheet else cells, sheet)
