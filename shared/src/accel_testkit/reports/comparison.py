"""What changed between two sets of results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from accel_testkit.context import LEVELS
from accel_testkit.errors import UsageError
from accel_testkit.reports.loading import load_report
from accel_testkit.results import RESULTS_FILE, CaseResult, Change, Comparison, Report, Verdict
from accel_testkit.text import counted, some_of

SLOWDOWN = 1.5
# A case's own time includes its set-up, and is too noisy to judge below this.
NOISE_SECONDS = 0.1
TIME_SUFFIXES = ("_seconds", "_ms", "_us")
# How much a verdict shows to work. Every kind of failure is worth 0.
_WORTH = {Verdict.PASS: 3, Verdict.FALLBACK: 2, Verdict.UNSUPPORTED: 1}


@dataclass(frozen=True)
class Baseline:
    path: Path
    report: Report


def results_file(path: Path) -> Path:
    return path / RESULTS_FILE if path.is_dir() else path


def read_baseline(path: Path | None, suites: Collection[str]) -> Baseline | None:
    if path is None:
        return None
    path = results_file(path)
    report = load_report(path)
    if not any(run.suite in suites for run in report.each_run()):
        raise UsageError(f"{path} holds results of {report.suite}, not of {some_of(suites)}")
    return Baseline(path, report)


def compare(baseline: Baseline, new: Report, slowdown: float = SLOWDOWN) -> Comparison:
    old = baseline.report
    comparison = Comparison(str(baseline.path), versions=_version_changes(old, new))
    comparison.warnings = list(_warnings(old, new))
    timed_alike = _devices(old) == _devices(new)
    earlier: dict[tuple[object, ...], CaseResult] = {}
    for case in old.cases:
        for address in _addresses(case):
            if address not in earlier or _worth(case) > _worth(earlier[address]):
                earlier[address] = case
    for case in new.cases:
        before = next((earlier[each] for each in _addresses(case) if each in earlier), None)
        if change := _verdict_change(before, case):
            comparison.changes.append(change)
        elif case.verdict.failed:
            comparison.still_failing += 1
        elif before and timed_alike and case.verdict is before.verdict is Verdict.PASS:
            comparison.changes += _slowdowns(before, case, slowdown)
    _add_missing(comparison, old, new, earlier)
    return comparison


def _addresses(case: CaseResult) -> list[tuple[object, ...]]:
    """The closest match first: a baseline may come from this card, or from a reference node."""
    return [(case.key, case.card, case.node), (case.key, case.card), (case.key,)]


def _worth(case: CaseResult) -> int:
    return _WORTH.get(case.verdict, 0)


def _change(kind: str, case: CaseResult, before: str, after: str, regression: bool) -> Change:
    return Change(kind, case.suite, case.id, str(case.place), before, after, regression, case.repro)


def _verdict_change(before: CaseResult | None, case: CaseResult) -> Change | None:
    if before and _worth(before) == _worth(case):
        return None
    worse = before is not None and _worth(case) < _worth(before)
    if case.verdict.failed:
        kind, worse = "new failure", True
    elif before is None:
        kind = "added"
    elif case.verdict is Verdict.KNOWN:
        kind, worse = "became known", False
    elif case.verdict is Verdict.PASS:
        kind = "fixed"
    else:
        kind = f"became {case.verdict.value}"
    return _change(kind, case, before.verdict.value if before else "", case.verdict.value, worse)


def _slowdowns(before: CaseResult, case: CaseResult, factor: float) -> Iterator[Change]:
    if case.seconds > max(before.seconds * factor, before.seconds + NOISE_SECONDS):
        yield _change("slower", case, f"{before.seconds:.3g} s", f"{case.seconds:.3g} s", False)
    for name, now in case.facts.items():
        then = before.facts.get(name, 0)
        is_time = name.endswith(TIME_SUFFIXES) and _is_duration(then) and _is_duration(now)
        if is_time and now / then > factor:
            yield _change("slower", case, f"{name} {then:.4g}", f"{name} {now:.4g}", False)


def _is_duration(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < 1e18


def _add_missing(
    comparison: Comparison, old: Report, new: Report, earlier: dict[tuple[object, ...], CaseResult]
) -> None:
    """A case has vanished only if the new run was meant to reach it."""
    reach = {run.suite: LEVELS.index(run.level) for run in new.each_run()}
    whole = new.complete and not new.filtered and not (new.shard and new.shard.count > 1)
    present = {case.key for case in new.cases}
    old_runs = old.each_run()
    left_out = 0
    for key in dict.fromkeys(case.key for case in old.cases if case.key not in present):
        case = earlier[(key,)]
        if whole and reach.get(case.suite, -1) >= LEVELS.index(old_runs[case.run].level):
            worked = case.verdict in (Verdict.PASS, Verdict.FALLBACK)
            comparison.changes.append(_change("vanished", case, case.verdict.value, "", worked))
        else:
            left_out += 1
    if left_out:
        comparison.warnings.append(
            f"the new run covers less, and leaves out {counted(left_out, 'case')} of the baseline"
        )


def _devices(report: Report) -> set[tuple[str, bool]]:
    return {(run.device, run.simulated) for run in report.each_run()}


def _warnings(old: Report, new: Report) -> Iterator[str]:
    if len({simulated for _, simulated in _devices(old) | _devices(new)}) > 1:
        yield "simulated and real runs are mixed: a difference may be the simulator's"
    if _devices(old) != _devices(new):
        yield f"the devices differ ({old.device}, then {new.device}), so times are not compared"
    if old.seed != new.seed:
        yield f"the seeds differ ({old.seed}, then {new.seed}), and so do the inputs"
    for name, report in (("baseline", old), ("new run", new)):
        if not report.complete:
            yield f"the {name} is incomplete"
    before, after = ({case.place for case in report.cases} for report in (old, new))
    if len(after) < len(before):
        yield f"the baseline has more cards; no results for {some_of(sorted(before - after))}"


def versions_in(report: Report) -> dict[str, str]:
    """With the chip. Where the runs of a merged report disagree, all their values."""
    values = defaultdict(set)
    for run in report.each_run():
        chip = {"chip": str(run.environment["chip"])} if "chip" in run.environment else {}
        for name, version in (chip | run.versions).items():
            values[name].add(version)
    return {name: ", ".join(sorted(each)) for name, each in values.items()}


def _version_changes(old: Report, new: Report) -> list[list[str]]:
    before, after = versions_in(old), versions_in(new)
    rows = [[name, before.get(name, ""), after.get(name, "")] for name in before | after]
    return [row for row in rows if row[1] != row[2]]
