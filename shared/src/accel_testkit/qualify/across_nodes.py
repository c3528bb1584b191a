"""A suite's cases across nodes: which nodes take them together, and who is behind a failure."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from accel_testkit.qualify.rendezvous import Rendezvous
from accel_testkit.results import Report
from accel_testkit.verdict import pairs

# After each failed attempt the bad nodes are left out, and the others start again.
MAX_ATTEMPTS = 3
RunTogether = Callable[[str, Sequence[int], Sequence[str]], Report | None]
"""Given the group's name, its ranks, and the cases if not all, returns this node's results."""


def is_sound(run: Report | None) -> bool:
    return run is not None and run.complete and not run.failures()


def run_across_nodes(
    suite: str, alone: Report | None, meeting: Rendezvous, run_together: RunTogether
) -> None:
    """Only nodes that passed `alone`, and have the same cards, form a group."""
    me = meeting.rank.index
    kind = [alone.chip, alone.cards_present] if alone and is_sound(alone) else None
    kinds = meeting.agree(suite, kind, range(meeting.rank.count), topic=suite)
    group = [rank for rank, theirs in kinds.items() if kind and theirs == kind]
    for attempt in range(1, MAX_ATTEMPTS + 1):
        if me not in group or len(group) < 2:
            return
        name = f"{attempt}-{group[0]}"
        run = run_together(f"across-{name}", group, ())
        failed = [case.id for case in run.failures() if case.nodes > 1] if run else []
        outcomes = meeting.agree(f"{suite}-{name}", failed if run else None, group)
        living = [rank for rank, cases in outcomes.items() if cases is not None]
        failed = next((cases for cases in outcomes.values() if cases), [])
        if not failed:
            return
        if living == group:
            bad = _find_bad_nodes(f"{suite}-{name}", group, failed[0], meeting, run_together)
            living = [rank for rank in group if rank not in bad]
        if living == group:
            return
        group = living


def _find_bad_nodes(
    name: str, group: Sequence[int], case: str, meeting: Rendezvous, run_together: RunTogether
) -> list[int]:
    passed: dict[tuple[int, int], bool] = {}
    # Two nodes are their own only pair.
    for number, round_ in enumerate(pairs.rounds_of_pairs(group) if len(group) > 2 else ()):
        own = next((pair for pair in round_ if meeting.rank.index in pair), None)
        run = own and run_together(f"{pairs.TRIAL_PREFIX}{name}-{own[0]}-{own[1]}", own, [case])
        outcomes = meeting.agree(f"{name}-round-{number}", is_sound(run or None), group)
        passed |= {pair: all(outcomes.get(rank) for rank in pair) for pair in round_}
        if pairs.is_traced(passed):
            break
    return pairs.trace(passed)[0]
