"""Running the same cases on several cards at once."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from accel_testkit.errors import CannotRun, NoSuchCard
from accel_testkit.execution.runner import Runner
from accel_testkit.execution.selection import Plan
from accel_testkit.execution.supervisor import POLL_SECONDS, Cancelled
from accel_testkit.results import CARD_PROBE, CaseResult, Verdict
from accel_testkit.workers.service import Ready


def run_on_cards(
    runner: Runner,
    cards: Sequence[int],
    on_plan: Callable[[Ready, Plan], None],
    on_result: Callable[[CaseResult], None],
) -> list[int]:
    """Return the cards that could not be used. Each is a failure, and stops no other card."""
    lost: dict[int, CannotRun] = {}

    def run_on(card: int) -> None:
        if runner.stop.is_set():
            raise Cancelled
        try:
            replace(runner, run=replace(runner.run, card=card)).run_cases(on_plan, on_result)
        except BaseException as error:
            if not isinstance(error, CannotRun) or isinstance(error, NoSuchCard):
                runner.stop.set()
                raise
            lost[card] = error

    with ThreadPoolExecutor(min(len(cards), len(os.sched_getaffinity(0)))) as pool:
        # The highest first: if one card does not exist it is that one, and the run ends early.
        futures = [pool.submit(run_on, card) for card in sorted(cards, reverse=True)]
        # With a timeout, since a signal that lands on another thread does not wake this one.
        while wait(futures, POLL_SECONDS).not_done:
            pass
    if errors := [error for future in futures if (error := future.exception())]:
        raise min(errors, key=lambda error: isinstance(error, Cancelled))
    if len(lost) == len(cards):
        raise lost[min(lost)]
    for card, error in sorted(lost.items()):
        failure = CaseResult(CARD_PROBE, Verdict.FAIL, reason=str(error), area=CARD_PROBE)
        on_result(replace(failure, card=card))
    return sorted(lost)
