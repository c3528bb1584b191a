"""Running the same cases on several cards at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from accel_testkit.errors import CannotRun, NoSuchCard
from accel_testkit.execution.runner import Runner
from accel_testkit.execution.selection import Plan
from accel_testkit.execution.threads import count_cores, run_side_by_side
from accel_testkit.results import CARD_PROBE, CaseResult, Verdict
from accel_testkit.workers.protocol import Ready


def run_on_cards(
    runner: Runner,
    cards: Sequence[int],
    on_plan: Callable[[Ready, Plan], None],
    on_result: Callable[[CaseResult], None],
) -> list[int]:
    """Return the cards that could not be used. Each is a failure, and stops no other card."""
    lost: dict[int, CannotRun] = {}
    if not cards:  # the node has more ranks than cards
        return []
    cores = count_cores()  # once, since a cluster manager may take some away during the run
    cards_at_once = min(len(cards), cores)

    def run_on(card: int) -> None:
        run = replace(runner.run, card=card)
        try:
            replace(runner, run=run, cores=cores // cards_at_once).run_cases(on_plan, on_result)
        except NoSuchCard:
            raise
        except CannotRun as error:
            lost[card] = error

    # The highest first: if one card does not exist it is that one, and the run ends early.
    tasks = [partial(run_on, card) for card in sorted(cards, reverse=True)]
    run_side_by_side(tasks, cards_at_once, runner.stop)
    if len(lost) == len(cards):
        raise lost[min(lost)]
    for card, error in sorted(lost.items()):
        failure = CaseResult(CARD_PROBE, Verdict.FAIL, reason=str(error), area=CARD_PROBE)
        on_result(replace(failure, card=card))
    return sorted(lost)
