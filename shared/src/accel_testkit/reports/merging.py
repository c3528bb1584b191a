"""One report from many: shards, cards, nodes and suites."""

from __future__ import annotations

import contextlib
import gc
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from accel_testkit.context import LEVELS
from accel_testkit.errors import Exit, UsageError
from accel_testkit.files import file_within
from accel_testkit.reports.folder import (
    PREVIOUS_FILE,
    is_merged_report,
    locked,
    peek,
    set_aside,
    write_refusal,
    write_reports,
    writing_to,
)
from accel_testkit.reports.identity import tell_apart
from accel_testkit.reports.loading import load_report, read_baseline, results_file
from accel_testkit.reports.sources import find_results
from accel_testkit.results import RESULTS_FILE, CaseResult, Expectation, Objection, Report
from accel_testkit.text import counted, some_of
from accel_testkit.verdict.baseline import Baseline, compare, versions_in
from accel_testkit.verdict.coverage import stands_for_node
from accel_testkit.verdict.gaps import is_finished
from accel_testkit.verdict.judgement import conclude, kept_objections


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
def merge(
    paths: Sequence[Path],
    out: Path,
    baseline_path: Path | None = None,
    expected: Expectation | None = None,
) -> Report:
    """Write the merged report to `out`. Every input is checked before anything is written."""
    target = (out / RESULTS_FILE).resolve()
    for path in (*paths, baseline_path):
        if (
            path
            and results_file(path).resolve() == target
            and (path == baseline_path or path.is_file())
        ):
            raise _overwriting(out, path)
    earlier = peek(out)
    if "suite" in earlier and not is_merged_report(earlier):
        raise _overwriting(out, out / RESULTS_FILE)
    with locked(out) if out.exists() else contextlib.nullcontext():
        try:
            files, warnings = _find_inputs(paths, out)
            reports = {file: load_report(file) for file in files}
            suites = {run.suite for report in reports.values() for run in report.each_run()}
            baseline = read_baseline(baseline_path, suites)
        except _Overwriting:
            raise
        except UsageError as error:
            if earlier:
                set_aside(out)
                write_refusal("merge", str(error), out)
            raise
        if earlier and any(target.is_relative_to(path.resolve()) for path in paths):
            warnings += _check_replaced_merge(out, reports.values())
        set_aside(out)
        report = _combine_reports(reports, out, baseline, expected or Expectation())
        report.warnings += warnings
        conclude(report)
        write_reports(report, out)
    return report


@_collector_paused()
def combine_runs_of_job(
    runs: Mapping[Path, Report], out: Path, baseline: Baseline | None, expected: Expectation
) -> Report:
    """The verdict of `qualify`, not yet written. Its artefacts are copied to `out`."""
    report = _combine_reports(runs, out, baseline, expected)
    report.gate = True
    conclude(report)
    return report


class _Overwriting(UsageError):
    pass


def _overwriting(out: Path, path: Path) -> UsageError:
    return _Overwriting(f"--out {out} would overwrite the results in {path}; choose another folder")


def _find_inputs(paths: Sequence[Path], out: Path) -> tuple[list[Path], list[str]]:
    files, strays = [], []
    for path in paths:
        found, others = find_results(path)
        inputs = [file for file in found if file.resolve() != (out / RESULTS_FILE).resolve()]
        if not inputs:
            raise _overwriting(out, path)
        files += inputs
        strays += others
    left_out = f"left out, since only files named {RESULTS_FILE} are merged: {some_of(strays)}"
    return files, [left_out] if strays else []


def _check_replaced_merge(out: Path, inputs: Iterable[Report]) -> list[str]:
    """An earlier merge in a searched folder may be all that is left of some runs."""
    earlier = load_report(out / RESULTS_FILE)
    found = {run.title for report in inputs for run in report.each_run()}
    lost = [run.title for run in earlier.runs if run.title not in found]
    conclude(earlier)
    if lost and earlier.exit_status is not Exit.PASSED:
        raise _overwriting(out, out / RESULTS_FILE)
    return [f"the earlier merge, now {PREVIOUS_FILE}, also had {some_of(lost)}"] if lost else []


def _combine_reports(
    reports: Mapping[Path, Report], out: Path, baseline: Baseline | None, expected: Expectation
) -> Report:
    sources: list[Source] = []
    inherited: list[Objection] = []
    for file, each in reports.items():
        inherited += kept_objections(each)
        for run in each.split_runs():
            accepted = dict.fromkeys([*run.expected.accepted, *each.expected.accepted])
            run.expected = replace(run.expected, accepted=list(accepted))
            sources.append(Source(file, run))
    tell_apart([source.run for source in sources])
    sources = list(_without_copies(sources))
    report = combine([source.run for source in sources])
    report.expected, report.inherited = expected, list(dict.fromkeys(inherited))
    if unmet := set(expected.accepted) - {defect.name for defect in report.defects}:
        report.warnings.append(
            f"accepted, but not a defect of this release: {some_of(sorted(unmet))}"
        )
    with writing_to(out):
        _gather_artefacts(report, sources, out)
    if baseline:
        report.baseline, report.comparison = str(baseline.path), compare(baseline, report)
    return report


def _without_copies(sources: Iterable[Source]) -> Iterator[Source]:
    seen = set()
    for source in sources:
        run = source.run
        cases = tuple((case.id, case.card, case.verdict, case.seconds) for case in run.cases)
        identity = (
            repr(replace(run, cases=[], expected=replace(run.expected, accepted=[]))),
            cases,
        )
        if identity not in seen:
            seen.add(identity)
            yield source


def combine(runs: list[Report]) -> Report:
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
        filtered=any(run.filtered and not run.span for run in runs),
        gate=any(map(stands_for_node, runs)),
        runs=[replace(run, cases=[]) for run in runs],
        defects=list(dict.fromkeys(defect for run in runs for defect in run.defects)),
    )
    report.environment["versions"] = versions_in(report)
    stale: Counter[tuple[str, str]] = Counter()
    for index, run in enumerate(runs):
        for case in run.cases:
            case.run = index
        report.cases += run.cases
        suffix = f" ({run.title})" if len(runs) > 1 else ""
        report.tables += [replace(table, title=table.title + suffix) for table in run.tables]
        stale.update({(run.suite, entry) for entry in run.stale_known})
    # An entry is still needed while one node of the fleet needs it.
    runs_of = Counter(run.suite for run in runs)
    report.stale_known = sorted(key[1] for key, count in stale.items() if count == runs_of[key[0]])
    unfinished = [run.title for run in runs if not is_finished(run)]
    report.complete = not unfinished
    report.error = f"did not finish: {some_of(unfinished)}" if unfinished else ""
    report.warnings = list(_warnings(runs, report.cases))
    return report


def _all_of(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values)))


def _warnings(runs: Sequence[Report], cases: Sequence[CaseResult]) -> Iterator[str]:
    if any(run.simulated for run in runs) and any(run.on_hardware for run in runs):
        yield "simulated and real runs are mixed"
    remarks = defaultdict(list)
    for run in runs:
        for remark in run.warnings:
            remarks[remark].append(run.node)
    yield from (f"{some_of(nodes)}: {remark}" for remark, nodes in remarks.items())
    jobs_of = defaultdict(set)
    for run in runs:
        jobs_of[run.suite].add(run.job or "an unnamed one")
    for suite, jobs in jobs_of.items():
        if len(jobs) > 1:
            yield f"the runs of {suite} come from several jobs: {some_of(sorted(jobs))}"
    nodes_with: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        for name, version in versions_in(run).items():
            if name == "chip":  # suites on one node may be given different ones to simulate
                name = f"the chip of {run.suite}"
            nodes_with[name][version][run.node or "an unnamed node"] = None
    for name, versions in nodes_with.items():
        if len(versions) > 1:
            rarest_first = sorted(versions.items(), key=lambda item: len(item[1]))
            where = (f"{version} ({some_of(nodes, 3)})" for version, nodes in rarest_first)
            yield f"{name} differs between runs: {some_of(where)}"
    # A host form has no cards, and cases across nodes run in several groups.
    by_card = [run.per_card and run.device != "cpu" for run in runs]
    cases = [case for case in cases if by_card[case.run]]
    if repeats := len(cases) - len({(case.key, case.place) for case in cases}):
        yield f"{counted(repeats, 'result')} for a case and card that had one already; all count"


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
