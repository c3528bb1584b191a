"""From the pairs of cards that failed to what is broken."""

from __future__ import annotations

from collections.abc import Collection, Sequence

Link = tuple[int, int]
MOST_NAMED = 16


def name_culprits(bad: Collection[Link], tried: Collection[Link], cards: Sequence[str]) -> str:
    """A card is blamed if all that it sends, or all that it receives, goes wrong with two peers."""
    if len(bad) == len(tried) > 1:
        return "every link"
    names, explained = [], set()
    for card, name in enumerate(cards):
        for end, verb in enumerate(("sends", "receives")):
            own = {link for link in tried if link[end] == card}
            if len(own) > 1 and own.issubset(bad):
                names.append(f"all that {name} {verb}")
                explained |= own
    for source, target in sorted(set(bad) - explained):
        names.append(f"the link from {cards[source]} to {cards[target]}")
    more = f"; and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return "; ".join(names[:MOST_NAMED]) + more
