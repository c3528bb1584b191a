"""Each card's memory, from the ledgers that native/runtime/summary/ledger.cpp keeps."""

from __future__ import annotations

import ctypes
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MOST_SPANS, MOST_HOLDERS, SITE_BYTES = 1024, 4096, 512
HOLDERS_KEPT = 20


def _numbers(names: str) -> list[tuple[str, type[ctypes.c_int64]]]:
    return [(name, ctypes.c_int64) for name in names.split()]


class _Usage(ctypes.Structure):
    _fields_ = _numbers("allocated reserved used")


class _Span(ctypes.Structure):
    _fields_ = (
        *_numbers("first_nanosecond last_nanosecond"),
        ("highest", _Usage),
        ("last", _Usage),
    )


class _Holder(ctypes.Structure):
    _fields_ = (*_numbers("now at_peak peak_number"), ("site", ctypes.c_char * SITE_BYTES))


class _Ledger(ctypes.Structure):
    _fields_ = (
        *_numbers("card"),
        ("peak", _Usage),
        *_numbers("context graphs communicators reserved"),
        *_numbers("unmet_bytes retries shortages shortage_bytes"),
        ("shortage_site", ctypes.c_char * SITE_BYTES),
        *_numbers("peak_number span_nanoseconds span_count holder_count"),
        ("spans", _Span * MOST_SPANS),
        ("holders", _Holder * MOST_HOLDERS),
    )


@dataclass(frozen=True)
class Sample:
    seconds: float
    allocated: int
    reserved: int
    used: int


@dataclass(frozen=True)
class Holder:
    line: str
    """Empty if it is unknown."""
    bytes: int


@dataclass(frozen=True)
class Card:
    """All sizes are in bytes."""

    card: int
    capacity: int
    peak_allocated: int
    peak_reserved: int
    peak_used: int
    margin: int
    used_by: dict[str, int]
    """The parts of `peak_used`."""
    out_of_memory: Holder | None
    """The first request that the card could not meet."""
    retries: int
    """How often a request was met only after the allocator had emptied its cache."""
    holders: list[Holder]
    """The lines that held the most at `peak_allocated`."""
    timeline: list[Sample]


def read_cards(folder: Path, capacity: int, start_seconds: float) -> list[Card]:
    by_card = defaultdict(list)
    for path in folder.glob("ledger-*"):
        if len(data := path.read_bytes()) == ctypes.sizeof(_Ledger):
            ledger = _Ledger.from_buffer_copy(data)
            by_card[ledger.card].append(ledger)
    return [_merged(by_card[card], capacity, start_seconds) for card in sorted(by_card)]


def _merged(ledgers: Sequence[_Ledger], capacity: int, start_seconds: float) -> Card:
    """Each process counts the whole job's memory, so a peak is the highest that any saw."""
    fullest = max(ledgers, key=lambda each: each.peak.used)
    busiest = max(ledgers, key=lambda each: each.peak.allocated)
    parts = {
        name: getattr(fullest, name) for name in ("reserved", "context", "graphs", "communicators")
    }
    samples = [sample for each in ledgers for sample in _samples(each, start_seconds)]
    return Card(
        card=fullest.card,
        capacity=capacity,
        peak_allocated=busiest.peak.allocated,
        peak_reserved=max(each.peak.reserved for each in ledgers),
        peak_used=fullest.peak.used,
        margin=capacity - fullest.peak.used,
        used_by={**parts, "other": fullest.peak.used - sum(parts.values())},
        out_of_memory=next(filter(None, map(_shortage, ledgers)), None),
        retries=sum(each.retries for each in ledgers),
        holders=_holders(busiest),
        timeline=sorted(samples, key=lambda each: each.seconds),
    )


def _shortage(ledger: _Ledger) -> Holder | None:
    if ledger.shortages:
        return Holder(ledger.shortage_site.decode(errors="replace"), ledger.shortage_bytes)
    return Holder("", ledger.unmet_bytes) if ledger.unmet_bytes else None


def _holders(ledger: _Ledger) -> list[Holder]:
    held: Counter[str] = Counter()
    for each in ledger.holders[: ledger.holder_count]:
        has_changed = each.peak_number == ledger.peak_number
        held[each.site.decode(errors="replace")] += each.at_peak if has_changed else each.now
    return [Holder(line, size) for line, size in held.most_common(HOLDERS_KEPT) if size > 0]


def _samples(ledger: _Ledger, start_seconds: float) -> list[Sample]:
    return [
        Sample(nanosecond / 1e9 - start_seconds, usage.allocated, usage.reserved, usage.used)
        for span in ledger.spans[: ledger.span_count]
        for nanosecond, usage in [
            (span.first_nanosecond, span.highest),
            (span.last_nanosecond, span.last),
        ]
    ]
