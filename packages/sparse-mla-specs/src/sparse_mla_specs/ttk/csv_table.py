"""Reads a CSV file, as spreadsheets save it, into rows of named cells."""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from sparse_mla_specs.errors import CaseFileError

MAX_FILE_BYTES = 16 * 2**20
_HEADER_WITHIN_LINES = 50
_DELIMITERS = ",;\t|"
_MARKED_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class Row:
    line: int
    """Where the row starts, from 1."""
    header: list[str]
    cells: list[str]

    def __getitem__(self, column: str) -> str:
        """A column that the file or the row lacks is empty."""
        return dict(zip(self.header, self.cells, strict=False)).get(column, "")

    def place(self, column: str) -> str:
        number = f" {self.header.index(column) + 1}" if column in self.header else ""
        return f"line {self.line}, column{number} ({column})"


def read_table(path: Path, required: Collection[str]) -> Iterator[Row]:
    """Yield the rows below the first line that names a required column."""
    lines = io.StringIO(_decode(path), newline=None).readlines()
    start, delimiter, header = _find_header(path, lines, required)
    if missing := [column for column in required if column not in header]:
        raise CaseFileError(f"{path}: line {start + 1}: the header lacks {', '.join(missing)}")
    for number, column in enumerate(header):
        if column and column in header[:number]:
            raise CaseFileError(f"{path}: line {start + 1}, column {number + 1}: {column} repeats")

    body = start + 1
    reader = csv.reader(lines[body:], delimiter=delimiter, skipinitialspace=True)
    line = body + 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            is_comment = len(list(filter(None, cells))) == 1 and cells[0].startswith("#")
            if any(cells) and not is_comment and list(map(_column_name, cells)) != header:
                yield Row(line, header, cells)
            line = body + reader.line_num + 1
    except csv.Error as error:
        raise CaseFileError(f"{path}: line {line}: {error}; is a quote left open?") from None


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CaseFileError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise CaseFileError(f"{path}: over the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise CaseFileError(f"{path}: this is a workbook; save the sheet as CSV")
    marked = [encoding for mark, encoding in _MARKED_ENCODINGS if data.startswith(mark)]
    # GB18030 contains GBK. Only names and remarks can be misread: all else is ASCII.
    for encoding in marked[:1] or ("utf-8-sig", "gb18030", "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.rstrip("\x1a")
    raise CaseFileError(f"{path}: not text in UTF-8, UTF-16 or GBK; save it as CSV in UTF-8")


def _column_name(cell: str) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell))
    return "_".join(words).lower()


def _find_header(
    path: Path, lines: list[str], required: Collection[str]
) -> tuple[int, str, list[str]]:
    candidates = []
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for delimiter in _DELIMITERS:
            text = line[: csv.field_size_limit()]
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            candidates.append((number, delimiter, list(map(_column_name, cells))))
    best = max(candidates, key=lambda found: len(set(found[2]) & set(required)), default=None)
    if best is None or set(best[2]).isdisjoint(required):
        wanted = ", ".join(required)
        raise CaseFileError(
            f"{path}: no header with {wanted} in the first {_HEADER_WITHIN_LINES} lines"
        )
    return best
