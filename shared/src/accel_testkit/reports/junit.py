"""`junit.xml`, for CI systems."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from accel_testkit.files import write_atomically
from accel_testkit.results import Report, Verdict
from accel_testkit.text import printable, some_of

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
    }.items():
        ElementTree.SubElement(properties, "property", name=name, value=str(value).lower())
    several_places = len({case.place for case in report.cases}) > 1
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
            detail = ElementTree.SubElement(element, tag, message=message)
            detail.text = f"{case.log}\n\nReproduce: {case.repro}".strip()
    if not report.complete:
        # A CI system that reads only this file must not show green.
        element = ElementTree.SubElement(suite, "testcase", classname=report.suite, name="run")
        ElementTree.SubElement(element, "error", message=report.error or "the run is incomplete")
    if report.comparison and (regressions := report.comparison.regressions()):
        element = ElementTree.SubElement(suite, "testcase", classname=report.suite, name="baseline")
        changes = some_of(f"{change.kind}: {change.id}" for change in regressions)
        ElementTree.SubElement(element, "failure", message=changes)
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    text = printable(ElementTree.tostring(root, encoding="unicode"))
    write_atomically(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')
