"""From many suspect parts to the fewest that explain them: links to a card, cards to a node."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from accel_testkit.results import Subject

# With this many bad links, or with all that it has, a card is at fault and not its links.
LINKS_OF_A_BAD_CARD = 3


def link_between(node: str, one: int, other: int) -> Subject:
    return Subject(node, link=(min(one, other), max(one, other)))


def fold(parts: Collection[Subject], cards: Collection[int]) -> dict[Subject, Subject]:
    """For each of a node's bad parts, the part that explains it. `cards` are all of the node's."""
    bad_cards = {part.card for part in parts if part.card is not None}
    links = {part.link for part in parts if part.link and not bad_cards.intersection(part.link)}
    enough = max(2, min(LINKS_OF_A_BAD_CARD, len(cards) - 1))
    ends = Counter(card for link in links for card in link)
    bad_cards.update(card for card, count in ends.items() if count >= enough)
    is_whole = any(part.is_node for part in parts) or 1 < len(cards) <= len(bad_cards)

    def explain(part: Subject) -> Subject:
        if is_whole:
            return Subject(part.node)
        return next((Subject(part.node, card) for card in part.cards if card in bad_cards), part)

    return {part: explain(part) for part in parts}


def by_node(parts: Iterable[Subject]) -> dict[str, list[Subject]]:
    groups = defaultdict(list)
    for part in dict.fromkeys(parts):
        if not part.release:
            groups[part.node].append(part)
    return groups
