"""Reading the logs that the interposer writes. native/interposer.h defines their layout."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from acl_hook_tests.interposition.symbols import SYMBOLS, Symbol

HEADER = struct.Struct("=QQ112s")
RECORD = struct.Struct("=QQQQIiIBBBb80s")
UNUSED, ENTERED, RETURNED = range(3)
NESTED, FAILED_ON_REQUEST, OVER_LIMIT, COUNTED, UNMATCHED = (1 << bit for bit in range(5))
THREAD_NAME = 255
PINNED = -1
RECORDS_PER_READ = 8192

_BY_NUMBER = list(SYMBOLS.values())
_ARGUMENTS = {
    name: struct.Struct(
        "=" + "".join("q" if each.type == "int" else "Q" for each in row.parameters)
    )
    for name, row in SYMBOLS.items()
}


class Call(NamedTuple):
    symbol: Symbol
    thread: int
    start: int
    """Nanoseconds of CLOCK_MONOTONIC."""
    end: int
    result: int | None
    """None if the call never returned."""
    values: tuple[int, ...]
    flags: int
    # The rest holds for calls that are COUNTED.
    card: int
    size: int
    in_use: int
    allocation: int
    """The same for an allocation and its free."""

    @property
    def name(self) -> str:
        return self.symbol.name

    @property
    def arguments(self) -> dict[str, int]:
        names = (each.name for each in self.symbol.parameters)
        return dict(zip(names, self.values, strict=True))

    @property
    def change(self) -> int:
        """In the bytes that the process holds."""
        if not self.flags & COUNTED:
            return 0
        return self.size if self.symbol.effect.allocates else -self.size

    @property
    def frees_unknown_memory(self) -> bool:
        return bool(self.flags & UNMATCHED) and self.result == 0


@dataclass
class Log:
    """The calls of one program. A process that calls exec starts another."""

    path: Path
    process: int
    program: str
    lost: int
    start: int
    thread_names: dict[int, str] = field(default_factory=dict)
    """Filled while the calls are read."""

    def calls(self) -> Iterator[Call]:
        """In the order in which they began."""
        for record in _records(self.path):
            start, end, size, in_use, thread, result, origin, symbol, state, flags, card, raw = (
                record
            )
            if state == UNUSED:
                continue
            if symbol == THREAD_NAME:
                self.thread_names[thread] = _text(raw)
                continue
            if state == ENTERED:
                end, result, flags = start, None, flags & NESTED
            row = _BY_NUMBER[symbol]
            values = _ARGUMENTS[row.name].unpack_from(raw)
            yield Call(row, thread, start, end, result, values, flags, card, size, in_use, origin)


def read_logs(folder: Path) -> list[Log]:
    """In the order of their first calls."""
    logs = []
    for path in folder.glob("log-*"):
        with path.open("rb") as file:
            header = file.read(HEADER.size)
        if len(header) < HEADER.size:
            continue
        lost, process, program = HEADER.unpack(header)
        log = Log(path, process, _text(program), lost, start=0)
        if first := next(log.calls(), None):
            log.start = first.start
            logs.append(log)
    return sorted(logs, key=lambda log: log.start)


def _records(path: Path) -> Iterator[tuple[Any, ...]]:
    with path.open("rb") as file:
        # A process that is still running must not keep the reader going.
        remaining = path.stat().st_size // RECORD.size - 1
        file.seek(HEADER.size)
        while remaining > 0:
            count = min(remaining, RECORDS_PER_READ)
            yield from RECORD.iter_unpack(file.read(count * RECORD.size))
            remaining -= count


def _text(raw: bytes) -> str:
    text = raw.partition(b"\0")[0].decode(errors="replace")
    return "".join(each if each.isprintable() else "?" for each in text)
