"""The summary for people."""

from __future__ import annotations

import os
from collections.abc import Iterator

from acl_sim.chips import GIB, MIB
from acl_sim.summary import Summary
from acl_sim.summary.ledger import Card
from acl_sim.summary.notes import Note

HOLDERS_SHOWN = 5
PARTS = {
    "reserved": "reserved",
    "context": "context",
    "graphs": "graphs",
    "communicators": "communicators",
    "other": "outside PyTorch's allocator",
}
HEADINGS = {
    "refused": "A card would refuse these calls:",
    "not_modelled": "These calls are not modelled, so a card may or may not take them:",
    "balanced": "Values were not computed, so these choices were made balanced:",
    "dependent_shapes": "These shapes depend on values that were not computed:",
    "host_reads": "The host read values that were not computed:",
    "fake_groups": "A fake process group exchanged nothing, and no rule of HCCL was checked:",
}
# Where these are, the line says more than the call's name.
ONLY_LINES = ("balanced", "dependent_shapes", "host_reads")


def size(count: int) -> str:
    if count >= GIB:
        return f"{count / GIB:.2f} GiB"
    return f"{count / MIB:.1f} MiB" if count >= MIB else f"{count / 1024:.1f} KiB"


def short_line(line: str) -> str:
    in_package = line.rpartition(f"site-packages{os.sep}")[2]
    return in_package.removeprefix(os.getcwd() + os.sep) or "an unknown line"


def as_text(summary: Summary) -> str:
    lines = [headline(summary)]
    fullest = max(
        summary.cards, key=lambda card: (bool(card.out_of_memory), card.peak_used), default=None
    )
    for card in summary.cards:
        lines += card_lines(summary, card)
    if fullest and fullest.holders:
        lines.append(f"These lines held the most at the peak of card {fullest.card}:")
        holders = fullest.holders[:HOLDERS_SHOWN]
        lines += (f"  {size(each.bytes):>10}  {short_line(each.line)}" for each in holders)
    return "\n".join([*lines, *note_lines(summary)])


def headline(summary: Summary) -> str:
    verdicts = {summary.fits(card) for card in summary.cards}
    objections = {
        "it does not fit": False in verdicts,
        "a card would refuse some of its calls": summary.notes["refused"],
        "some of its calls are not modelled": summary.notes["not_modelled"],
        "it has findings": summary.finding_count,
        "the command failed": summary.status and False not in verdicts,
        "it used no card": not summary.cards,
    }
    answer = ", and ".join(words for words, holds in objections.items() if holds)
    if not answer:
        is_guessed = any(each.detail != "balanced" for each in summary.notes["dependent_shapes"])
        answer = "it runs and fits" + (", with some shapes made up" if is_guessed else "")
    mode = "shapes only, " if summary.shapes_only else ""
    return f"{mode}on a simulated {summary.chip}: {answer}"


def card_lines(summary: Summary, card: Card) -> Iterator[str]:
    if wanted := card.out_of_memory:
        where = f" at {short_line(wanted.line)}" if wanted.line else ""
        verdict = f"out of memory, with no room for {size(wanted.bytes)}{where}"
    else:
        verdict = f"a margin of {size(card.margin)}{'' if summary.fits(card) else ' so far'}"
    peak = f"{size(card.peak_used)} of {size(card.capacity)}"
    yield f"Card {card.card}: {peak} at the peak; {verdict}"
    parts = (
        f"{size(card.used_by[key])} {words}"
        for key, words in PARTS.items()
        if card.used_by[key] > 0
    )
    yield f"  of which {', '.join(parts) or 'nothing'}"
    allocated, reserved = size(card.peak_allocated), size(card.peak_reserved)
    yield f"  PyTorch's peaks: {allocated} allocated, {reserved} reserved"
    if card.retries:
        yield f"  times that the allocator had to empty its cache: {card.retries}"


def note_lines(summary: Summary) -> Iterator[str]:
    for kind, heading in HEADINGS.items():
        if notes := summary.notes[kind]:
            yield heading
            yield from dict.fromkeys(f"  {_describe(kind, note)}" for note in notes)


def _describe(kind: str, note: Note) -> str:
    line = short_line(note.frames[0]) if note.frames else ""
    if kind in ONLY_LINES:
        return (line or note.call) + (f" ({note.detail})" if note.detail else "")
    return ": ".join(filter(None, [line, note.call, note.detail]))
