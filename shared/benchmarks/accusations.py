"""How often noise makes a healthy node slow, and how often a card at 80% goes unnamed."""

from __future__ import annotations

import math
import random
import sys

from accel_testkit.results import CaseResult, Report, Verdict
from accel_testkit.verdict.speed import slower_than_peers

NODES = 10_000
SICK_FLEETS = 300
CARDS = 8
# The measures of each card: how many cases record each name.
MEASURES = {"product_us": 4, "copy_us": 2, "memory_us": 1}
# Cards differ for good, and measurements differ each time.
CARD_NOISE, RUN_NOISE = 0.015, 0.02
MOST_ACCUSED, LEAST_NAMED = 0.001, 0.99


def node_run(generator: random.Random, node: int, first_cards_speed: float) -> Report:
    environment = {"device": "npu", "simulated": False, "node": str(node)}
    run = Report("toy", environment, hardware="npu")
    for card in range(CARDS):
        own = generator.gauss(0, CARD_NOISE) - math.log(1 if card else first_cards_speed)
        for name, count in MEASURES.items():
            for number in range(count):
                time = math.exp(own + generator.gauss(0, RUN_NOISE))
                run.cases.append(
                    CaseResult(str(number), Verdict.PASS, card=card, facts={name: time})
                )
    return run


def slow_cards(generator: random.Random, size: int, speed: float) -> set[tuple[str, int | None]]:
    runs = [node_run(generator, node, 1 if node else speed) for node in range(size)]
    return {(each.node, each.card) for each in slower_than_peers(runs)[0]}


def main() -> int:
    generator, missed = random.Random(0), False
    for size in (1, 16):
        fleets = (slow_cards(generator, size, 1) for _ in range(NODES // size))
        accused = sum(len({node for node, _ in cards}) for cards in fleets)
        named = sum(("0", 0) in slow_cards(generator, size, 0.8) for _ in range(SICK_FLEETS))
        missed |= accused >= MOST_ACCUSED * NODES or named < LEAST_NAMED * SICK_FLEETS
        print(
            f"fleets of {size}: {accused} of {NODES:,} healthy nodes accused (target under "
            f"{MOST_ACCUSED:.1%}); a card at 80% named in {named} of {SICK_FLEETS}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
