"""Finding the bad node behind a failure across nodes, by running it on changing pairs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)
MAX_ROUNDS = 5
TRIAL_PREFIX = "pair-"


def rounds_of_pairs(nodes: Sequence[Name]) -> Iterator[list[tuple[Name, Name]]]:
    """As in a tournament: no two nodes meet twice, and with an odd number one rests each round."""
    count = len(nodes) + len(nodes) % 2
    seats = list(range(count))
    for _ in range(min(count - 1, MAX_ROUNDS)):
        facing = [sorted((seats[index], seats[-1 - index])) for index in range(count // 2)]
        yield [(nodes[one], nodes[other]) for one, other in facing if other < len(nodes)]
        seats.insert(1, seats.pop())


def trace(passed: Mapping[tuple[Name, Name], bool]) -> tuple[list[Name], list[tuple[Name, Name]]]:
    """The nodes that fail with two good partners, and the paths that fail between good nodes."""
    good = {node for pair, has_passed in passed.items() if has_passed for node in pair}
    failed = [pair for pair, has_passed in passed.items() if not has_passed]
    good_partners: dict[Name, int] = defaultdict(int)
    for one, other in failed:
        good_partners[one] += other in good
        good_partners[other] += one in good
    bad = [node for node, count in good_partners.items() if count >= 2 and node not in good]
    return bad, [pair for pair in failed if good.issuperset(pair)]


def is_traced(passed: Mapping[tuple[Name, Name], bool]) -> bool:
    """Whether some pair failed, and each such pair is explained."""
    bad, paths = trace(passed)
    failed = [pair for pair, has_passed in passed.items() if not has_passed]
    return bool(failed) and all(pair in paths or set(bad).intersection(pair) for pair in failed)
