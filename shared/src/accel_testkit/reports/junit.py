"""`junit.xml`, for CI systems. It is red exactly when the exit status is not 0."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from accel_testkit.errors import Exit
from accel_testkit.files import write_atomically
from accel_testkit.results import Objection, Report, Verdict
from accel_testkit.text import printable, some_of
from accel_testkit.verdict import CASES_FAILED, CASES_REGRESSED, judge, status_of

_ELEMENTS = {
    Verdict.FAIL: "failure",
    Verdict.CRASH: "error",
    Verdict.HANG: "error",
    Verdict.FALLBACK: "skipped",
    Verdict.UNSUPPORTED: "skipped",
    Verdict.KNOWN: "skipped",
}


def write_junit(report: Report, path: Path) -> None:
    objections = judge(report)
    suite = ElementTree.Element("testsuite", name=report.suite, time=f"{report.seconds:.3f}")
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in {
        "device": report.environment.get("device"),
        "simulated": report.environment.get("simulated"),
        "complete": report.complete,
        "qualified": not objections,
        "exit_status": status_of(objections).value,
    }.items():
        ElementTree.SubElement(properties, "property", name=name, value=str(value).lower())
    _add_cases(suite, report)
    _add_objections(suite, report, objections)
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    text = printable(ElementTree.tostring(root, encoding="unicode"))
    write_atomically(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')


def _add_cases(suite: ElementTree.Element, report: Report) -> None:
    several_places = len({case.place for case in report.cases}) > 1
    regressions = report.comparison.regressions() if report.comparison else []
    regressed = {(change.suite, change.id, change.place) for change in regressions}
    for case in report.cases:
        element = ElementTree.SubElement(
            suite,
            "testcase",
            classname=f"{case.suite}.{case.area}",
            name=f"{case.id} on {case.place}" if several_places else case.id,
            time=f"{case.seconds:.3f}",
        )
        if tag := _ELEMENTS.get(case.verdict):
            message = f"{case.verdict.value}: {case.reason}"
            is_new = (*case.key, str(case.place)) in regressed
            if report.comparison and case.verdict.failed and not is_new:
                tag, message = "skipped", f"as in the baseline, {message}"
            detail = ElementTree.SubElement(element, tag, message=message)
            detail.text = f"{case.log}\n\nReproduce: {case.repro}".strip()


def _add_objections(
    suite: ElementTree.Element, report: Report, objections: list[Objection]
) -> None:
    def add(name: str, tag: str, texts: list[str]) -> None:
        if texts:
            element = ElementTree.SubElement(suite, "testcase", classname=report.suite, name=name)
            ElementTree.SubElement(element, tag, message="; ".join(filter(None, texts)))

    if CASES_REGRESSED in objections:
        comparisons = [each.comparison for each in (report, *report.runs) if each.comparison]
        changes = (change for each in comparisons for change in each.regressions())
        described = some_of(f"{change.kind}: {change.id}" for change in changes)
        add("baseline", "failure", [described or CASES_REGRESSED.text])
    others = [each for each in objections if each not in (CASES_FAILED, CASES_REGRESSED)]
    add("peers", "failure", [each.text for each in others if each.status is Exit.FAILED])
    if missing := [each.text for each in others if each.status is Exit.CANNOT_RUN]:
        add("run", "error", [report.error, *missing])
