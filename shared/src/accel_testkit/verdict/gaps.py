"""What was due and is not proven: the finders of the rules whose status is 3."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from accel_testkit.results import DOCTOR, CaseResult, Report, Subject, Verdict
from accel_testkit.text import counted, some_of
from accel_testkit.verdict.coverage import NOT_CASES, Row
from accel_testkit.verdict.evidence import Evidence, Finding

LAUNCH_SECONDS = 300
MAX_SPAN_HOURS = 24.0


def simulated(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    unreal = [run for run in table.runs if run.simulated or (run.hardware and not run.on_hardware)]
    if not unreal:
        return
    if not any(run.simulated for run in unreal):
        devices = ", ".join(sorted({run.device for run in unreal}))
        text = f"{devices} is not the hardware under test"
    elif any(run.on_hardware for run in table.runs):
        text = "some of the runs were SIMULATED"
    else:
        text = "the run was SIMULATED, and no hardware was tested"
    yield Finding(table.node_subjects(unreal), text)


def filtered(evidence: Evidence) -> Iterator[Finding]:
    # `qualify` itself narrows a trial on a pair of nodes to the case that failed.
    if runs := [run for run in evidence.table.runs if run.filtered and not run.span]:
        yield Finding(evidence.table.node_subjects(runs), "only some cases were selected")


def sharded(evidence: Evidence) -> Iterator[Finding]:
    """Every card owes every case, whoever else ran it."""
    for row in evidence.table.rows:
        if not row.runs or not all(run.is_shard for run in row.runs):
            continue
        if not any(map(_is_whole, _shard_sets(row.runs).items())):
            yield Finding([row.subject], f"only some shards of {row.suite} ran here")
        elif len({frozenset(run.versions.items()) for run in row.runs}) > 1:
            yield Finding([row.subject], "the shards' versions differ")


def _shard_sets(runs: Sequence[Report]) -> dict[tuple[str, int, object], set[int]]:
    sets: dict[tuple[str, int, object], set[int]] = defaultdict(set)
    for run in runs:
        if run.shard:
            alike = (run.plan, run.level, run.seed, run.device, run.job)
            sets[run.suite, run.shard.count, alike].add(run.shard.index)
    return sets


def _is_whole(shards: tuple[tuple[str, int, object], set[int]]) -> bool:
    (_, count, _), present = shards
    return len(present) == count


def shard_missing(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    sets = _shard_sets(table.runs) if table.report.runs else {}
    suites = Counter(suite for suite, _, _ in sets)
    for (suite, count, _), present in sets.items():
        if missing := some_of(index for index in range(1, count + 1) if index not in present):
            alike = " from the same cases, seed and device, in one job" * (suites[suite] > 1)
            subjects = table.node_subjects(run for run in table.runs if run.suite == suite)
            yield Finding(subjects, f"{suite} lacks shard {missing} of {count}{alike}")


def is_finished(run: Report) -> bool:
    results = {(case.id, case.card) for case in run.cases if case.area not in NOT_CASES}
    return run.complete and len(results) >= run.planned


def incomplete(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    for run in table.runs:
        # A run across nodes stops at its first failure, which has an objection of its own.
        if is_finished(run) or (run.span and run.failures()):
            continue
        cause = "results are missing from its file" if run.complete else "no cause is recorded"
        text = f"{run.suite} did not finish ({run.error or cause})"
        is_one_card = run.per_card and len(run.cards) == 1 < len(table.nodes[run.node].cards)
        own = Subject(run.node, run.cards[0] if is_one_card else None)
        yield Finding(evidence.blamer.bad_parts_of(run.node) or [own], text)


def _shows_something(evidence: Evidence, case: CaseResult) -> bool:
    """A failure has its own objection, and a release's defect never counts against a node."""
    report = evidence.table.report
    if case.verdict.failed:
        return report.gate or not report.comparison
    is_excused = report.gate and evidence.table.defect_of(case) is not None
    return case.verdict is Verdict.PASS or is_excused


def _finished_rows(evidence: Evidence) -> Iterator[Row]:
    rows = evidence.table.rows
    return (row for row in rows if not row.span and all(run.complete for run in row.runs))


def nothing_passed(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    tested = (case for case in table.report.cases if case.suite != DOCTOR)
    is_idle = all(case.verdict is Verdict.UNSUPPORTED for case in tested)
    if is_idle and all(run.complete for run in table.runs):
        # One shard or rank may have had nothing to do.
        report = table.report
        if report.runs or report.cases or not (report.is_shard or report.is_rank):
            yield Finding(table.node_subjects(table.runs), "nothing passed")
        return
    for row in _finished_rows(evidence):
        # There may have been more shards than cases, or no area that this chip must have.
        may_be_idle = row.runs[0].is_shard if not row.cases else not row.areas_due
        if not may_be_idle and not any(_shows_something(evidence, case) for case in row.cases):
            yield Finding([row.subject], f"nothing passed in {row.suite}")


def area_untested(evidence: Evidence) -> Iterator[Finding]:
    for row in _finished_rows(evidence):
        shown = {
            case.area
            for case in row.cases
            if _shows_something(evidence, case) or evidence.table.defect_of(case)
        }
        if shown and (lacking := row.areas_due - shown):
            yield Finding(
                [row.subject], f"no case of {row.suite} passed in {some_of(sorted(lacking))}"
            )


def case_untested(evidence: Evidence) -> Iterator[Finding]:
    """A case that a card's peers pass is due on that card."""
    better = {
        Verdict.FALLBACK: [Verdict.PASS],
        Verdict.UNSUPPORTED: [Verdict.PASS, Verdict.FALLBACK],
    }
    for row in evidence.table.rows:
        skipped = [
            case
            for case in row.cases
            if case.verdict in better and case.nodes == 1
            if evidence.peers.have(row, case, *better[case.verdict])
        ]
        if skipped:
            cases, why = counted(len(skipped), "case"), skipped[0].reason.partition("\n")[0][:120]
            text = f"did not pass {cases} of {row.suite} that a peer passes ({why})"
            yield Finding(evidence.bad_parts_within(row.subject) or [row.subject], text)


def card_untested(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    unfinished = {(run.suite, run.node) for run in table.runs if not run.complete}
    suites_lacking = defaultdict(list)
    for (suite, node), due in table.cards_due.items():
        tested = table.cards_tested[suite, node]
        if due - tested and (suite, node) not in unfinished:
            suites_lacking[node, frozenset(tested), frozenset(due)].append(suite)
    for (node, done, owed), suites in suites_lacking.items():
        ran = f"card {some_of(sorted(done))}" if done else "none"
        text = f"not tested: {some_of(suites)} ran on {ran} of {len(owed)}"
        yield Finding([Subject(node, card) for card in sorted(owed - done)], text)


def card_missing(evidence: Evidence) -> Iterator[Finding]:
    table, report = evidence.table, evidence.table.report
    if not report.runs and report.is_rank:
        return  # only the merge of a node's ranks can count its cards
    tested: dict[str, int] = defaultdict(int)
    for (_, name), cards in table.cards_tested.items():
        tested[name] = max(tested[name], len(cards))
    for node in table.nodes.values():
        # A gate objects to the cards that are there and untested by a rule of their own.
        is_listed = report.gate or node.cards_due_by == "its peers"
        count = len(node.cards) if is_listed else tested[node.name]
        if 0 < count < node.cards_due:
            text = f"has fewer cards than {node.cards_due_by}: {count} of {node.cards_due}"
            yield Finding([Subject(node.name)], text, drain=len(node.cards) < node.cards_due)


def suite_missing(evidence: Evidence) -> Iterator[Finding]:
    table = evidence.table
    for node in table.nodes.values() if table.report.runs else ():
        ran = {run.suite for run in node.runs}
        if lacking := [suite for suite in node.suites if suite not in ran]:
            subjects = evidence.blamer.bad_parts_of(node.name) or [Subject(node.name)]
            yield Finding(subjects, f"has no results of {some_of(lacking)}")


def rank_missing(evidence: Evidence) -> Iterator[Finding]:
    """A node that died wrote nothing, so only the numbers of the others show that it is missing."""
    table = evidence.table
    jobs: dict[tuple[str, int, str], set[int]] = defaultdict(set)
    for run in table.runs if table.report.runs else ():
        if run.rank:
            # Under `qualify`, not every rank runs every suite.
            suite = "the job" if run.expected.suites else run.suite
            jobs[suite, run.rank.count, run.job].add(run.rank.index)
    if _absent_nodes(evidence):
        return  # `node_missing` names them
    for (suite, count, _), present in jobs.items():
        if missing := some_of(index for index in range(count) if index not in present):
            unnamed = [Subject(f"the node of rank {missing}")]
            yield Finding(unnamed, f"never reported: {suite} lacks rank {missing} of {count}")


def _absent_nodes(evidence: Evidence) -> list[str]:
    table = evidence.table
    present = {run.environment.get("node_name", run.node) for run in table.runs}
    return [name for name in table.report.expected.node_names if name not in present]


def node_missing(evidence: Evidence) -> Iterator[Finding]:
    table, report = evidence.table, evidence.table.report
    if not report.runs:
        return
    jobs = defaultdict(set)
    for run in table.runs:
        jobs[run.expected.nodes, run.job].add(run.node)
    counts = [(wanted, len(nodes)) for (wanted, _), nodes in jobs.items()]
    absent = [Subject(name) for name in _absent_nodes(evidence)]
    if absent:
        yield Finding(absent, "never reported")
    for wanted, count in dict.fromkeys([(report.expected.nodes, len(table.nodes)), *counts]):
        if count < wanted and not absent:
            unnamed = Subject(f"{counted(wanted - count, 'unnamed node')}")
            yield Finding([unnamed], f"{counted(wanted, 'node')} expected, but {count} reported")


def short_of_baseline(evidence: Evidence) -> Iterator[Finding]:
    table, report = evidence.table, evidence.table.report
    everyone = table.node_subjects(table.runs)
    for run in (report, *report.runs):
        # With no `due`, they were stored by a release that kept only these sentences.
        if run.comparison and not run.comparison.due:
            yield from (Finding(everyone, text) for text in run.comparison.shortfalls)
    due = report.comparison.due if report.comparison and report.runs else []
    if suites := {each.suite for each in due} - {run.suite for run in table.runs}:
        yield Finding(everyone, f"the baseline also has {some_of(sorted(suites))}")
    nodes = {each.node for each in due}
    if len(table.nodes) < len(nodes) and not report.expected.nodes:
        gone = sorted(nodes - table.nodes.keys())
        yield Finding(list(map(Subject, gone)), "in the baseline, and never reported")


def stale(evidence: Evidence) -> Iterator[Finding]:
    """Clocks differ, so the runs of one named job are never held against each other."""
    table = evidence.table
    dated = []
    for run in table.runs:
        with contextlib.suppress(ValueError):
            date = datetime.fromisoformat(run.expected.launched or run.started)
            dated.append((date.timestamp(), run))
    last_of: dict[object, float] = defaultdict(float)
    for start, run in dated:
        key = run.job or (run.suite, run.is_rank)
        last_of[key] = max(last_of[key], start)
    hours = table.report.expected.span_hours or MAX_SPAN_HOURS
    oldest = max(last_of.values(), default=0.0) - hours * 3600
    for start, run in dated:
        if not run.job and run.is_rank and start < last_of[run.suite, True] - LAUNCH_SECONDS:
            text = f"{run.suite} started long before the other ranks, so perhaps in an old job"
            yield Finding([Subject(run.node)], text)
        elif (last_of[run.job] if run.job else start) < oldest:
            text = f"{run.suite} is over {hours:g} hours older than the newest run"
            yield Finding([Subject(run.node)], text)


def health_unknown(evidence: Evidence) -> list[Finding]:
    return evidence.health_findings("unknown")
