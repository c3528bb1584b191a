"""One report from many: shards, cards, nodes and suites."""

from __future__ import annotations

import contextlib
import gc
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from accel_testkit.context import LEVELS
from accel_testkit.errors import UsageError
from accel_testkit.files import file_within
from accel_testkit.reports.comparison import compare, read_baseline, versions_in
from accel_testkit.reports.folder import write_reports, writing_to
from accel_testkit.reports.loading import load_report
from accel_testkit.reports.summary import describe_run
from accel_testkit.results import RESULTS_FILE, CaseResult, Report
from accel_testkit.text import counted, some_of

LAUNCH_SECONDS = 300


class Source(NamedTuple):
    path: Path
    run: Report


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Results hold no cycles, and searching them for some takes a quarter of a large merge."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def merge(paths: Sequence[Path], out: Path, baseline_path: Path | None = None) -> Report:
    """Write the merged report to `out`. Every input is checked before anything is written."""
    sources = list(_without_copies(source for path in paths for source in _read(path)))
    target = (out / RESULTS_FILE).resolve()
    for path in (*(source.path for source in sources), baseline_path):
        if path and path.resolve() in (target, target.parent):
            raise UsageError(f"--out {out} would overwrite the input {path}; choose another folder")
    baseline = read_baseline(baseline_path, {source.run.suite for source in sources})
    report = _combine([source.run for source in sources])
    with writing_to(out):
        _gather_artefacts(report, sources, out)
    if baseline:
        report.comparison = compare(baseline, report)
    report.conclude()
    write_reports(report, out)
    return report


def _read(path: Path) -> list[Source]:
    if not path.is_dir():
        return [Source(path, run) for run in _split(load_report(path))]
    found = [Source(file, load_report(file)) for file in sorted(path.rglob(RESULTS_FILE))]
    if not found:
        raise UsageError(f"there is no {RESULTS_FILE} in or below {path}")
    # An earlier merge among the runs would bring back those that were since repeated.
    found = [source for source in found if not source.run.runs] or found
    return [Source(file, run) for file, report in found for run in _split(report)]


def _split(report: Report) -> list[Report]:
    if not report.runs:
        return [report]
    for case in report.cases:
        report.runs[case.run].cases.append(replace(case, run=0))
    return report.runs


def _without_copies(sources: Iterable[Source]) -> Iterator[Source]:
    seen = set()
    for source in sources:
        run = source.run
        cases = tuple((case.id, case.card, case.verdict, case.seconds) for case in run.cases)
        identity = (repr(replace(run, cases=[])), cases)
        if identity not in seen:
            seen.add(identity)
            yield source


def _combine(runs: list[Report]) -> Report:
    report = Report(
        suite=_all_of(run.suite for run in runs),
        environment={
            "device": _all_of(run.device for run in runs),
            "simulated": any(run.simulated for run in runs),
        },
        level=min((run.level for run in runs), key=LEVELS.index),
        seed=runs[0].seed,
        started=min(run.started for run in runs),
        seconds=round(sum(run.seconds for run in runs), 3),
        planned=sum(run.planned for run in runs),
        filtered=any(run.filtered for run in runs),
        runs=[replace(run, cases=[]) for run in runs],
        defects=list(dict.fromkeys(defect for run in runs for defect in run.defects)),
    )
    report.environment["versions"] = versions_in(report)
    stale: Counter[tuple[str, str]] = Counter()
    for index, run in enumerate(runs):
        for case in run.cases:
            case.run = index
        report.cases += run.cases
        suffix = f" ({describe_run(run)})" if len(runs) > 1 else ""
        report.tables += [replace(table, title=table.title + suffix) for table in run.tables]
        stale.update({(run.suite, entry) for entry in run.stale_known})
    # An entry is still needed while one node of the fleet needs it.
    runs_of = Counter(run.suite for run in runs)
    report.stale_known = sorted(key[1] for key, count in stale.items() if count == runs_of[key[0]])
    gaps = list(_gaps(runs))
    report.complete, report.error = not gaps, some_of(gaps)
    report.warnings = list(_warnings(runs, report.cases))
    return report


def _all_of(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values)))


def _gaps(runs: Sequence[Report]) -> Iterator[str]:
    """A node that died wrote nothing, so only the numbers of the others show that it is missing."""
    groups: dict[tuple[str, str, range, object], set[int]] = defaultdict(set)
    for run in runs:
        if not run.complete:
            yield f"{describe_run(run)} did not finish ({run.error or 'no cause is recorded'})"
        if run.shard:
            alike = (run.plan, run.level, run.seed, run.device)
            groups[run.suite, "shard", range(1, run.shard.count + 1), alike].add(run.shard.index)
        elif run.rank:
            groups[run.suite, "rank", range(run.rank.count), run.job].add(run.rank.index)
    kinds = Counter(key[:2] for key in groups)
    for (suite, kind, expected, _), present in groups.items():
        if missing := some_of(index for index in expected if index not in present):
            same = "the same cases, seed and device" if kind == "shard" else "the same job"
            detail = f" from {same}" if kinds[suite, kind] > 1 else ""
            yield f"{suite} lacks {kind} {missing} of {expected.stop - expected.start}{detail}"


def _warnings(runs: Sequence[Report], cases: Sequence[CaseResult]) -> Iterator[str]:
    if len({run.simulated for run in runs}) > 1:
        yield "simulated and real runs are mixed"
    if len(jobs := {run.job for run in runs if run.shard and run.job}) > 1:
        yield f"the shards come from several jobs: {some_of(sorted(jobs))}"
    yield from _stragglers(runs)
    nodes_with: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        for name, version in versions_in(run).items():
            nodes_with[name][version][run.node or "an unnamed node"] = None
    for name, versions in nodes_with.items():
        if len(versions) > 1:
            rarest_first = sorted(versions.items(), key=lambda item: len(item[1]))
            where = (f"{version} ({some_of(nodes, 3)})" for version, nodes in rarest_first)
            yield f"{name} differs between runs: {some_of(where)}"
    if repeats := len(cases) - len({(case.key, case.place) for case in cases}):
        yield f"{counted(repeats, 'result')} for a case and card that had one already; all count"


def _stragglers(runs: Sequence[Report]) -> Iterator[str]:
    """A rank that died leaves the file of an earlier job, and not every launcher names its jobs."""
    starts = defaultdict(list)
    for run in runs:
        if run.rank and run.rank.count > 1:
            with contextlib.suppress(ValueError):
                start = datetime.fromisoformat(run.started).timestamp()
                starts[run.suite].append((start, run))
    for ranks in starts.values():
        last = max(start for start, _ in ranks)
        if early := [describe_run(run) for start, run in ranks if start < last - LAUNCH_SECONDS]:
            yield f"started long before the other ranks, so perhaps of an old job: {some_of(early)}"


def _gather_artefacts(report: Report, sources: Sequence[Source], out: Path) -> None:
    """The merged folder stands alone, like the folder of one run."""
    lost = 0
    for case in report.cases:
        names, case.artefacts = case.artefacts, []
        for name in names:
            folder = sources[case.run].path.parent.resolve()
            if (file := file_within(folder, name)) is None:
                lost += 1
                continue
            copy = Path("artefacts", f"run-{case.run}", file.relative_to(folder))
            (out / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, out / copy)
            case.artefacts.append(str(copy))
    if lost:
        report.warnings.append(f"{counted(lost, 'artefact')} not found beside the results")
