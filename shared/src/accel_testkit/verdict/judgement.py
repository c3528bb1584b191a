"""Applying the rules to a report, and writing the verdict into it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from accel_testkit.errors import Exit
from accel_testkit.results import (
    DOCTOR,
    CaseResult,
    NodeSummary,
    Objection,
    Report,
    Subject,
    Suspect,
    name_subjects,
)
from accel_testkit.text import counted, some_of
from accel_testkit.verdict.coverage import Coverage, stands_for_node
from accel_testkit.verdict.evidence import Evidence, Finding
from accel_testkit.verdict.rules import RULES, Rule

FIT, UNFIT, NOT_PROVEN = "fit", "unfit", "not proven"
_WORST_FIRST = (Exit.FAILED, Exit.CANNOT_RUN, Exit.RELEASE_DEFECT)
_BY_NAME = {rule.name: rule for rule in RULES}
_SHORTFALLS = ("short-of-baseline", "card-missing")


def conclude(report: Report) -> None:
    """Fill in all that follows from the runs and their cases."""
    evidence = Evidence(report)
    report.grounds = _apply_rules(evidence)
    report.qualified = not report.grounds
    statuses = {objection.status for objection in report.grounds}
    report.exit_status = next((each for each in _WORST_FIRST if each in statuses), Exit.PASSED)
    report.outliers, report.speed_plots = evidence.outliers, evidence.speed_plots
    _mark_failures(report, evidence)
    _answer(report, evidence.table)
    report.scope = _scope(evidence.table)
    if report.comparison and report.comparison.due:
        short = (each for each in report.grounds if each.rule in _SHORTFALLS)
        report.comparison.shortfalls = [each.text for each in short if "baseline" in each.text]


def kept_objections(part: Report) -> list[Objection]:
    """Those that a merge could not derive from the runs of this part alone."""
    if not part.runs:  # a run brings its options along, but a fleet's noise may hide a slow card
        return [each for each in part.grounds if each.rule == "slow"]
    grounds = _apply_rules(Evidence(part))
    kept = [each for each in grounds if each.rule in _BY_NAME and _BY_NAME[each.rule].is_kept]
    return list(dict.fromkeys([*part.inherited, *kept]))


def _apply_rules(evidence: Evidence) -> list[Objection]:
    report = evidence.table.report
    found = [
        _objection(rule, finding, report)
        for rule in RULES
        for finding in _gathered(rule, list(rule.find(evidence)))
    ]
    said = {(each.rule, each.subjects) for each in found}
    found += [
        each
        for each in report.inherited
        if (each.rule, each.subjects) not in said
        if each.rule != "slow" or report.expected.even_speed
    ]
    return list(dict.fromkeys(found))


def _gathered(rule: Rule, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A bad part has a finding to itself. What many parts lack alike is said once."""
    if rule.in_gate is Exit.FAILED:
        yield from findings
        return
    alike: dict[Finding, dict[Subject, None]] = defaultdict(dict)
    for finding in findings:
        alike[finding._replace(subjects=())] |= dict.fromkeys(finding.subjects)
    for finding, subjects in alike.items():
        yield finding._replace(subjects=list(subjects))


def _objection(rule: Rule, finding: Finding, report: Report) -> Objection:
    return Objection(
        text=f"{name_subjects(finding.subjects)}: {finding.evidence}",
        status=_status(rule, report),
        rule=finding.rule or rule.name,
        subjects=tuple(finding.subjects),
        evidence=finding.evidence,
        action=finding.action or rule.action,
        drain=rule.drain if finding.drain is None else finding.drain,
    )


def _status(rule: Rule, report: Report) -> Exit:
    if rule.name == "simulated" and is_rehearsal(report):
        return Exit.PASSED  # it exits as a real node would
    if report.gate:
        return rule.in_gate
    if rule.name == "case-failed" and report.comparison:
        return Exit.PASSED  # only regressions decide
    return rule.in_test_run


def is_rehearsal(report: Report) -> bool:
    return all(run.expected.rehearsal for run in report.each_run())


def _mark_failures(report: Report, evidence: Evidence) -> None:
    blamed: Counter[Subject] = Counter()
    for case, blame in evidence.blamer.blames:
        case.points_at = blame.points_at
        run, card = evidence.table.runs[case.run], Subject(case.node, case.card)
        is_own = card in blame.subjects or Subject(case.node) in blame.subjects
        if run.per_card and blame.is_certain and is_own:
            blamed[card] += 1
    report.suspects = [Suspect(card.node, card.cards[0], n) for card, n in blamed.most_common()]


def _is_unexplained(case: CaseResult) -> bool:
    return case.points_at == "release" and case.verdict.failed and not case.defect


def _answer(report: Report, table: Coverage) -> None:
    """The nodes and the release are judged apart. A rehearsal answers for a real node."""
    answers = dict.fromkeys(table.nodes, FIT)
    # A release that fails for no known cause leaves those cases unproven on its nodes.
    answers |= {case.node: NOT_PROVEN for case in report.cases if _is_unexplained(case)}
    release = FIT
    for objection in report.grounds:
        if objection.rule == "simulated" and is_rehearsal(report):
            continue
        rule = _BY_NAME.get(objection.rule)
        status = rule.in_gate if rule else objection.status
        nodes = [each.node for each in objection.subjects if not each.release]
        if not objection.subjects:  # inherited from a release whose objections named none
            nodes = list(table.nodes)
        is_certain = objection.drain or objection.rule == "installation"
        for name in nodes:
            if answers.get(name) != UNFIT:
                answers[name] = UNFIT if is_certain else NOT_PROVEN
        if not nodes:
            release = UNFIT
        elif release == FIT and status is Exit.FAILED and not is_certain:
            release = NOT_PROVEN
    if release == FIT and FIT not in answers.values():
        release = NOT_PROVEN  # no node ran all of it well
    worst = next(each for each in (UNFIT, NOT_PROVEN, FIT) if each in answers.values())
    report.answers = {"nodes": worst, "release": release}
    report.nodes = []
    expected = {*table.nodes, *report.expected.node_names, *(due.node for due in table.baseline)}
    for name in sorted(expected.intersection(answers)):
        summary = NodeSummary(name, [], [], [], answers[name])
        if node := table.nodes.get(name):
            summary.cards, summary.suites = sorted(node.cards), list(node.suites)
            summary.addresses = list(node.addresses.values())
        report.nodes.append(summary)


def _scope(table: Coverage) -> str:
    suites = some_of(dict.fromkeys(run.suite for run in table.runs if run.suite != DOCTOR), 16)
    cards = sum(len(node.cards) for node in table.nodes.values())
    scope = f"at level {table.report.level} for {suites or 'no suite'}, "
    scope += f"on {counted(len(table.nodes), 'node')} with {counted(cards, 'card')}"
    tested = {run.node for run in table.runs if run.proves_health and stands_for_node(run)}
    return scope if tested == table.nodes.keys() else f"{scope}; the cards' health was not tested"
