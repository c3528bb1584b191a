"""Which ranks HCCL can put in one group or pair, by the places of their cards."""

from __future__ import annotations

import ctypes
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

# Cards 0-7 and 8-15 of an A2 are two modules, and cards 0-3 and 4-7 of a first 910 two rings.
ISLAND_SIZES = {"910B": 8, "910A": 4}
RULES = {
    "910B": "a group that spans both modules needs card n + 8 for each card n, "
    "unless HCCL_INTRA_ROCE_ENABLE=1",
    "910A": "a group has all 8 cards, or else 1, 2 or 4 within 0-3 or 4-7",
}


def place_of_card(card: int) -> int:
    """The node's own number for it, which neither a container nor a variable changes."""
    ask = getattr(ctypes.CDLL("libascendcl.so"), "aclrtGetPhyDevIdByLogicDevId", None)
    place = ctypes.c_int32()
    return place.value if ask and ask(card, ctypes.byref(place)) == 0 else card


@dataclass(frozen=True)
class Topology:
    family: str
    places: Sequence[int]
    """Of each rank's card. Ranks are numbered node by node."""
    nodes: int = 1
    over_roce: bool = False

    def allows(self, ranks: Sequence[int]) -> bool:
        on_each_node = Counter(map(self._node, ranks))
        if len(on_each_node) > 1:
            return len(set(on_each_node.values())) == 1
        planes: dict[int, set[int]] = {}
        for rank in ranks:
            planes.setdefault(self._island(rank), set()).add(self._plane(rank))
        if self.family == "910A":
            return len(ranks) == 8 or (len(planes) == 1 and len(ranks) != 3)
        return self.over_roce or len(set(map(frozenset, planes.values()))) == 1

    def why_not_all(self) -> str | None:
        if self.allows(range(len(self.places))):
            return None
        return f"HCCL cannot join cards {', '.join(map(str, self.places))}: {RULES[self.family]}"

    def legal_groups(self, ranks: Sequence[int]) -> list[list[int]]:
        """The ranks as one group if HCCL allows it, or else cut by node, by module and in two."""
        if self.allows(ranks):
            return [list(ranks)]
        for key in (self._node, self._island):
            parts = [list(part) for _, part in groupby(ranks, key)]
            if len(parts) > 1:
                return [group for part in parts for group in self.legal_groups(part)]
        return [list(ranks[:2]), list(ranks[2:])]

    def are_linked(self, rank: int, other: int) -> bool:
        """Between the modules of an A2, only card n and card n + 8 are."""
        if self.family != "910B" or self._node(rank) != self._node(other):
            return True
        return self._island(rank) == self._island(other) or self._plane(rank) == self._plane(other)

    def ring(self) -> list[int]:
        """All ranks. It goes up one module and down the other, so that neighbours are linked."""

        def position(rank: int) -> tuple[int, int, int]:
            island = self._island(rank)
            return self._node(rank), island, -rank if island % 2 else rank

        return sorted(range(len(self.places)), key=position)

    def kind_of_link(self, rank: int, other: int) -> str:
        """Links of one kind are equally fast. The usual kind has no name."""
        if self.family == "910_93" and self.places[rank] // 2 == self.places[other] // 2:
            return "within a card"
        if self._island(rank) != self._island(other):
            return "between modules" if self.family == "910B" else "between rings"
        return ""

    def _node(self, rank: int) -> int:
        return rank * self.nodes // len(self.places)

    def _island(self, rank: int) -> int:
        size = ISLAND_SIZES.get(self.family)
        return self.places[rank] // size if size else 0

    def _plane(self, rank: int) -> int:
        size = ISLAND_SIZES.get(self.family)
        return self.places[rank] % size if size else self.places[rank]
