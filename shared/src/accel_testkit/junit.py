"""`junit.xml`, for CI systems."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree import ElementTree

from accel_testkit.files import write_atomically
from accel_testkit.results import Report, Verdict

_ELEMENTS = {
    Verdict.FAIL: "failure",
    Verdict.CRASH: "error",
    Verdict.HANG: "error",
    Verdict.FALLBACK: "skipped",
    Verdict.UNSUPPORTED: "skipped",
    Verdict.KNOWN: "skipped",
}
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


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
    for case in report.cases:
        element = ElementTree.SubElement(
            suite,
            "testcase",
            classname=f"{report.suite}.{case.area}",
            name=case.id,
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
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    text = ElementTree.tostring(root, encoding="unicode")
    text = _ILLEGAL_IN_XML.sub(lambda match: ascii(match[0])[1:-1], text)
    write_atomically(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')
