"""Writing patterns over the card's memory, and comparing them on the card.

The memory is one table of 64-bit words. One pattern gives each row a value of its own, and another
each column, so any two addresses differ in one of them. The first one's complement gives each bit
its other value. A pattern is one row or column, so the card moves little but the swept memory.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from card_health_tests.card import Card, differs

SHARE_OF_FREE = 0.9
WORD_BYTES = 8
ROW_WORDS = 2**13
ROW_BYTES = WORD_BYTES * ROW_WORDS
SHOWN_WORDS = 8


@dataclass(frozen=True)
class Pattern:
    name: str
    words: torch.Tensor
    """One column or one row, which is repeated across the table."""

    def part_for(self, first_row: int, chunk: torch.Tensor) -> torch.Tensor:
        is_one_row = self.words.dim() == 1
        return self.words if is_one_row else self.words[first_row : first_row + len(chunk)]

    def is_not_in(self, chunk: torch.Tensor, first_row: int) -> torch.Tensor:
        """Whether any bit differs, as a number that stays on the card."""
        # Half-words that should be equal are right if their least and greatest are, which is
        # faster to find out than to compare each.
        along = 0 if self.words.dim() == 1 else 1
        halves = chunk.view(torch.int32)
        extremes = torch.stack([halves.amin(along), halves.amax(along)], dim=along)
        return differs(extremes, self.part_for(first_row, chunk))


class Sweep:
    def __init__(self, card: Card, chunk_bytes: int, limit: int | None) -> None:
        self._card = card
        card.api.empty_cache()
        free, self.total_bytes = card.api.mem_get_info(card.device)
        self.wanted_bytes = min(int(free * SHARE_OF_FREE), limit or free)
        self._chunks = list(
            self._allocate(self.wanted_bytes // ROW_BYTES, chunk_bytes // ROW_BYTES)
        )
        self._rows = sum(map(len, self._chunks))
        self.bytes = self._rows * ROW_BYTES

    def _allocate(self, rows: int, chunk_rows: int) -> Iterator[torch.Tensor]:
        for first in range(0, rows, chunk_rows):
            shape = (min(chunk_rows, rows - first), ROW_WORDS)
            try:
                yield torch.empty(shape, dtype=torch.int64, device=self._card.device)
            except RuntimeError as error:
                if "out of memory" not in str(error):
                    raise
                return

    def release(self) -> None:
        self._chunks.clear()
        self._card.api.empty_cache()

    def patterns(self, seeded: bool) -> Iterator[Pattern]:
        """Each row's and each column's own number, or else seeded values that are as distinct."""
        rows, columns = torch.arange(self._rows)[:, None], torch.arange(ROW_WORDS)
        if seeded:  # an odd factor maps no two numbers to one
            factor, term = random.getrandbits(63) | 1, random.getrandbits(63)
            rows, columns = rows * factor + term, columns * factor + term
        rows = (rows & 0xFFFFFFFF) * 0x1_0000_0001  # the same in both halves of a word
        for name, words in {
            "by row": rows,
            "by row, inverted": ~rows,
            "by column": columns,
        }.items():
            yield Pattern(name, words.to(self._card.device))

    def write(self, pattern: Pattern) -> None:
        for first, chunk in self._placed_chunks():
            chunk.copy_(pattern.part_for(first, chunk))

    def bad_words(self, pattern: Pattern) -> list[str]:
        """The first few, by their offset in the swept memory."""
        flags = [pattern.is_not_in(chunk, first) for first, chunk in self._placed_chunks()]
        found: list[str] = []
        for (first, chunk), is_bad in zip(
            self._placed_chunks(), torch.stack(flags).cpu(), strict=True
        ):
            if is_bad and len(found) < SHOWN_WORDS:
                found += _describe(chunk.cpu(), pattern.part_for(first, chunk).cpu(), first)
        return found[:SHOWN_WORDS]

    def sees_a_wrong_bit(self, pattern: Pattern) -> bool:
        """A card whose comparison always says yes would otherwise pass."""
        row = self._chunks[0][:1]
        spoilt = row.cpu()
        spoilt[0, -1] ^= 1
        row.copy_(spoilt)
        return bool(pattern.is_not_in(row, 0))

    def _placed_chunks(self) -> Iterator[tuple[int, torch.Tensor]]:
        first = 0
        for chunk in self._chunks:
            yield first, chunk
            first += len(chunk)


def _describe(chunk: torch.Tensor, expected: torch.Tensor, first_row: int) -> list[str]:
    expected = expected.expand_as(chunk)
    is_bad = chunk != expected
    rows = is_bad.any(dim=1).nonzero().flatten()[:SHOWN_WORDS]
    found = []
    for index, column in is_bad[rows].nonzero()[:SHOWN_WORDS].tolist():
        row = int(rows[index])
        read, written = (int(each[row, column]) & (2**64 - 1) for each in (chunk, expected))
        offset = (first_row + row) * ROW_BYTES + WORD_BYTES * column
        found.append(f"offset {offset:#x} holds {read:#018x} for {written:#018x}")
    start = f"{first_row * ROW_BYTES:#x}"
    return found or [f"the chunk at {start} was wrong on the card, and right when read again"]
