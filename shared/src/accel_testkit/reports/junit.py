"""`junit.xml`, for CI systems. It is red exactly when the exit status is not 0."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from accel_testkit.errors import Exit
from accel_testkit.files import write_atomically
from accel_testkit.results import Objection, Report, Verdict
from accel_testkit.text import printable

_ELEMENTS = {
    Verdict.FAIL: "failure",
    Verdict.CRASH: "error",
    Verdict.HANG: "error",
    Verdict.FALLBACK: "skipped",
    Verdict.UNSUPPORTED: "skipped",
    Verdict.KNOWN: "skipped",
}


def write_junit(report: Report, path: Path) -> None:
    suite = ElementTree.Element("testsuite", name=report.suite, time=f"{report.seconds:.3f}")
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in {
        "device": report.environment.get("device"),
        "simulated": report.environment.get("simulated"),
        "complete": report.complete,
        "qualified": report.qualified,
        "exit_status": report.exit_status.value,
    }.items():
        ElementTree.SubElement(properties, "property", name=name, value=str(value).lower())
    _add_cases(suite, report)
    _add_objections(suite, report)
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
            if report.comparison and case.verdict.failed and not (is_new or report.gate):
                tag, message = "skipped", f"as in the baseline, {message}"
            detail = ElementTree.SubElement(element, tag, message=message)
            detail.text = f"{case.log}\n\nReproduce: {case.repro}".strip()


def _add_objections(suite: ElementTree.Element, report: Report) -> None:
    texts = defaultdict(list)
    for objection in report.grounds:
        # Failed cases are there already.
        if objection.status and objection.rule != "case-failed":
            texts[_case_of(objection)].append(objection.text)
    for name, messages in texts.items():
        element = ElementTree.SubElement(suite, "testcase", classname=report.suite, name=name)
        tag = "error" if name == "run" else "failure"
        ElementTree.SubElement(element, tag, message="; ".join(messages))


def _case_of(objection: Objection) -> str:
    if objection.rule.endswith("regression"):
        return "baseline"
    return {Exit.CANNOT_RUN: "run", Exit.RELEASE_DEFECT: "release"}.get(objection.status, "peers")
