"""The verdict: a report is held against what was expected of it, and every gap is an objection.

The exit status, `qualified`, `junit.xml` and the page all derive from that one list. A merged
report is judged by the same rules as its runs, and then by more, so it is never better than they.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from accel_testkit.errors import Exit
from accel_testkit.results import Objection, Report, Verdict
from accel_testkit.text import counted, some_of
from accel_testkit.verdict import completeness, fleet, peers, timings

CASES_FAILED = Objection("cases failed", Exit.FAILED)
CASES_REGRESSED = Objection("cases regressed", Exit.FAILED)


def judge(report: Report) -> list[Objection]:
    runs = split_runs(report)
    found = [
        *_limits_of_scope(report),
        *_failures(report),
        *completeness.unfinished_runs(report, runs),
        *completeness.cards_without_a_pass(runs),
        *completeness.areas_without_a_pass(runs),
        *(fleet.missing_parts(report, runs) if report.runs else ()),
        *requested_checks(report, runs),
    ]
    return list(dict.fromkeys(found))


def requested_checks(report: Report, runs: Sequence[Report]) -> Iterator[Objection]:
    """Those that follow from a command's options, which a later merge could not derive."""
    yield from report.inherited
    comparisons = [each.comparison for each in (report, *report.runs) if each.comparison]
    if any(comparison.regressions() for comparison in comparisons):
        yield CASES_REGRESSED
    for comparison in comparisons:
        yield from (Objection(text, Exit.CANNOT_RUN) for text in comparison.shortfalls)
    if report.runs:
        yield from fleet.unmet_expectations(report.expected, runs)
    if any(each.expected.even_speed for each in (report, *report.runs)):
        slow = dict.fromkeys(outlier.place for outlier in timings.find_outliers(report))
        if slow:
            yield Objection(f"slower than their peers: {some_of(slow)}", Exit.FAILED)


def status_of(objections: Sequence[Objection]) -> Exit:
    statuses = {objection.status for objection in objections}
    return next((each for each in (Exit.FAILED, Exit.CANNOT_RUN) if each in statuses), Exit.PASSED)


def conclude(report: Report) -> None:
    """Fill in all that follows from the cases."""
    report.grounds = judge(report)
    report.qualified = not report.grounds
    report.exit_status = status_of(report.grounds)
    report.suspects = peers.find_suspects(report)
    report.outliers = timings.find_outliers(report)
    peers.assign_blame(report)


def split_runs(report: Report) -> list[Report]:
    """Each run with its own cases."""
    if not report.runs:
        return [report]
    runs = [replace(run, cases=[]) for run in report.runs]
    for case in report.cases:
        runs[case.run].cases.append(case)
    return runs


def _limits_of_scope(report: Report) -> Iterator[Objection]:
    """What the user chose. It keeps a run from qualifying, but is no error."""
    runs = report.each_run()
    simulated = any(run.simulated for run in runs)
    hosts = sorted({run.device for run in runs if not run.simulated and not run.on_hardware})
    if simulated and not any(run.on_hardware for run in runs):
        yield Objection("the run was SIMULATED, and no hardware was tested")
    else:
        if simulated:
            yield Objection("some of the runs were SIMULATED")
        if hosts:
            yield Objection(f"{', '.join(hosts)} is not the hardware under test")
    if report.filtered or any(run.filtered for run in runs):
        yield Objection("only some cases were selected")
    if report.is_shard:
        yield Objection("this is only one shard")
    sharded = [run for run in runs if run.shard]
    stacks = {(run.suite, frozenset(run.versions.items())) for run in sharded}
    if len(stacks) > len({run.suite for run in sharded}):
        yield Objection("the shards' versions differ")


def _failures(report: Report) -> Iterator[Objection]:
    if report.failures():
        # With a baseline, only regressions decide the exit status.
        yield Objection(CASES_FAILED.text) if report.comparison else CASES_FAILED
    if not report.counts()[Verdict.KNOWN]:
        return
    odd = [case for case in peers.odd_failures(report) if case.verdict is Verdict.KNOWN]
    if odd:
        places = some_of(dict.fromkeys(case.place for case in odd))
        failures = counted(len(odd), "known failure")
        yield Objection(f"{failures} on {places} did not occur on other cards", Exit.FAILED)
