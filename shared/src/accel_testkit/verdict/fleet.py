"""Whether merged runs hold every rank, shard, suite, node and card that they should."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from accel_testkit.errors import Exit
from accel_testkit.results import Expectation, Objection, Report
from accel_testkit.text import counted, some_of

LAUNCH_SECONDS = 300
MAX_SPAN_HOURS = 24.0


def missing_parts(report: Report, runs: Sequence[Report]) -> Iterator[Objection]:
    """What the runs themselves show to be missing."""
    gaps = [*missing_ranks(runs), *_stale_runs(runs, report.expected), *_missing_suites(runs)]
    if not any(each.expected.cards for each in (report, *runs)):
        gaps += _fewer_cards_than_peers(runs)
    by_expectation = defaultdict(list)
    for run in runs:
        by_expectation[run.job, run.expected.nodes].append(run)
    for (_, nodes), group in by_expectation.items():
        gaps += _too_few_nodes(nodes, group)
    wanted = {(run.suite, run.node): run.expected.cards for run in runs}
    gaps += _too_few_cards(wanted, runs)
    return _objections(gaps)


def unmet_expectations(expected: Expectation, runs: Sequence[Report]) -> Iterator[Objection]:
    """What `--expect-nodes` and `--expect-cards` show to be missing."""
    wanted = {(run.suite, run.node): expected.cards for run in runs}
    return _objections([*_too_few_nodes(expected.nodes, runs), *_too_few_cards(wanted, runs)])


def _objections(gaps: Iterable[str]) -> Iterator[Objection]:
    return (Objection(gap, Exit.CANNOT_RUN) for gap in gaps)


def missing_ranks(runs: Sequence[Report]) -> Iterator[str]:
    """A node that died wrote nothing, so only the numbers of the others show that it is missing."""
    groups: dict[tuple[str, str, range, object], set[int]] = defaultdict(set)
    for run in runs:
        if run.shard:
            alike = (run.plan, run.level, run.seed, run.device, run.job)
            groups[run.suite, "shard", range(1, run.shard.count + 1), alike].add(run.shard.index)
        if run.rank:
            groups[run.suite, "rank", range(run.rank.count), run.job].add(run.rank.index)
    kinds = Counter(key[:2] for key in groups)
    suites_lacking = defaultdict(list)
    for (suite, kind, numbers, _), present in groups.items():
        if missing := some_of(index for index in numbers if index not in present):
            same = "the same cases, seed and device, in one job" if kind == "shard" else "one job"
            detail = f" from {same}" if kinds[suite, kind] > 1 else ""
            count = numbers.stop - numbers.start
            suites_lacking[f"{kind} {missing} of {count}{detail}"].append(suite)
    for what, suites in suites_lacking.items():
        yield f"{some_of(suites)} {'lacks' if len(suites) == 1 else 'lack'} {what}"


def _stale_runs(runs: Sequence[Report], expected: Expectation) -> Iterator[str]:
    """Not every launcher names its jobs, so an old file may show only by its date."""
    dated = []
    for run in runs:
        with contextlib.suppress(ValueError):
            date = datetime.fromisoformat(run.expected.launched or run.started)
            dated.append((date.timestamp(), run))
    last_of: dict[str, float] = defaultdict(float)
    unnamed = [(start, run) for start, run in dated if run.is_rank and not run.job]
    for start, run in unnamed:
        last_of[run.suite] = max(last_of[run.suite], start)
    early = [run.title for start, run in unnamed if start < last_of[run.suite] - LAUNCH_SECONDS]
    if early:
        yield f"started long before the other ranks, so perhaps of an old job: {some_of(early)}"
    hours = expected.span_hours or MAX_SPAN_HOURS
    last = max((start for start, _ in dated), default=0.0)
    if old := [run.title for start, run in dated if start < last - hours * 3600]:
        yield f"over {hours:g} hours older than the newest run: {some_of(old)}"


def _missing_suites(runs: Sequence[Report]) -> Iterator[str]:
    """A node owes the suites that it announced, and those that nodes of its kind ran in full."""
    ran = {(run.suite, run.node) for run in runs}
    of_hardware = defaultdict(set)
    for run in runs:
        if not run.is_shard:
            of_hardware[run.hardware].add(run.suite)
    nodes_lacking = defaultdict(set)
    for run in runs:
        for suite in {*run.expected.suites, *of_hardware[run.hardware]}:
            if (suite, run.node) not in ran:
                nodes_lacking[suite].add(run.node or "an unnamed node")
    for suite, nodes in sorted(nodes_lacking.items()):
        yield f"{suite} has no results from {some_of(sorted(nodes))}"


def count_cards(runs: Sequence[Report]) -> dict[tuple[str, str], int]:
    """How many cards each suite tested on each node."""
    cards: dict[tuple[str, str], set[int]] = defaultdict(set)
    counts = {}
    for run in runs:
        if run.per_card:
            cards[run.suite, run.node] |= run.tested_cards
        elif run.cards_present:
            counts[run.suite, run.node] = run.cards_present
    return counts | {key: len(each) for key, each in cards.items()}


def _fewer_cards_than_peers(runs: Sequence[Report]) -> Iterator[str]:
    tested = count_cards(runs)
    counts = [(run, "has", run.cards_present) for run in runs if run.cards_present]
    for run in runs:
        if not run.is_shard and run.cases and (run.suite, run.node) in tested:
            counts.append((run, "was tested on", tested[run.suite, run.node]))
    most: Counter[tuple[str, str, str]] = Counter()
    for run, verb, count in counts:
        most[run.suite, run.chip, verb] = max(most[run.suite, run.chip, verb], count)
    short: dict[str, str] = {}
    for run, verb, count in counts:
        if count < (peers := most[run.suite, run.chip, verb]):
            short.setdefault(run.node, f"{run.node} {verb} {count} of {peers}")
    if short:
        yield f"fewer cards than their peers: {some_of(short.values())}"


def _too_few_nodes(expected: int, runs: Sequence[Report]) -> Iterator[str]:
    if (nodes := len({run.node for run in runs})) < expected:
        yield f"{counted(expected, 'node')} expected, but {nodes} reported"


def _too_few_cards(wanted: dict[tuple[str, str], int], runs: Sequence[Report]) -> Iterator[str]:
    short: dict[str, str] = {}
    for (suite, node), count in count_cards(runs).items():
        if count < wanted[suite, node]:
            short.setdefault(node, f"{node} was tested on {count} of {wanted[suite, node]}")
    if short:
        yield f"fewer cards than expected: {some_of(short.values())}"
