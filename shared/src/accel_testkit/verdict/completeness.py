"""Whether each run did what it set out to do, and showed something on each card."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from accel_testkit.errors import Exit
from accel_testkit.results import CARD_PROBE, WORKER_EXIT, Objection, Place, Report, Verdict
from accel_testkit.text import some_of

_NOT_CASES = (CARD_PROBE, WORKER_EXIT)


def count_results(run: Report) -> int:
    return len({(case.id, case.card) for case in run.cases if case.area not in _NOT_CASES})


def is_finished(run: Report) -> bool:
    return run.complete and count_results(run) >= run.planned


def unfinished_runs(report: Report, runs: Sequence[Report]) -> Iterator[Objection]:
    if not report.complete or not all(map(is_finished, runs)):
        done, planned = sum(map(count_results, runs)), sum(run.planned for run in runs)
        progress = f" ({done} of {planned})" if done < planned else ""
        yield Objection(f"the run is incomplete{progress}", Exit.CANNOT_RUN)


def cards_without_a_pass(runs: Sequence[Report]) -> Iterator[Objection]:
    idle = []
    anything_passed = False
    for run in runs:
        passed = {case.card for case in run.cases if case.verdict is Verdict.PASS}
        anything_passed = anything_passed or bool(passed)
        if run.is_shard and run.complete and not run.cases:
            continue  # there were more shards than cases
        for card in sorted((run.tested_cards or {0}) - passed):
            idle.append(_describe(run.suite, Place(run.node, card), runs))
    if not anything_passed:
        yield Objection("nothing passed", Exit.CANNOT_RUN)
    elif idle:
        yield Objection(f"nothing passed on {some_of(dict.fromkeys(idle))}", Exit.CANNOT_RUN)


def areas_without_a_pass(runs: Sequence[Report]) -> Iterator[Objection]:
    """An area applies unless the suite calls it optional and no card of the chip runs it."""
    due: dict[tuple[Place | None, int], set[str]] = defaultdict(set)
    passed: dict[tuple[Place | None, int], set[str]] = defaultdict(set)
    offered = {
        (run.suite, run.chip, case.area)
        for run in runs
        for case in run.cases
        if case.verdict is not Verdict.UNSUPPORTED
    }
    first_shards: dict[tuple[str, str], int] = {}
    for index, run in enumerate(runs):
        areas = {*run.expected.areas, *(case.area for case in run.cases)}.difference(_NOT_CASES)
        for area in run.expected.optional_areas:
            if (run.suite, run.chip, area) not in offered:
                areas.discard(area)
        # Shards cover the areas between them.
        shards = (None, first_shards.setdefault((run.suite, run.job), index))
        units = {
            card: shards if run.is_shard else (Place(run.node, card), index)
            for card in run.tested_cards
        }
        for unit in units.values():
            due[unit] |= areas
        for case in run.cases:
            if case.verdict is Verdict.PASS:
                passed[units[case.card]].add(case.area)
    gaps = defaultdict(list)
    status = Exit.PASSED
    for (place, index), areas in due.items():
        run = runs[index]
        lacking = areas - passed[place, index]
        if lacking and passed[place, index]:
            gaps[some_of(sorted(lacking))].append(_describe(run.suite, place, runs))
            # A suite exits 0 if something passed. `qualify` is asked for more.
            if run.expected.suites and run.on_hardware and not run.filtered:
                status = Exit.CANNOT_RUN
    if gaps:
        where = (f"{areas} on {some_of(places, 4)}" for areas, places in gaps.items())
        yield Objection(f"no case passed in {some_of(where, 4)}", status)


def _describe(suite: str, place: Place | None, runs: Sequence[Report]) -> str:
    if len(runs) == 1:
        return f"card {place.card}" if place else "this shard"
    return f"{place or 'any shard'} ({suite})"
