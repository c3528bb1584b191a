"""A report's first screen: the verdict, and one line for each part that it objects to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from accel_testkit.errors import Exit
from accel_testkit.results import CardAddress, Objection, Report, Subject, Verdict, name_subjects
from accel_testkit.text import counted, some_of

MAX_EVIDENCE = 3
_STATUS_WORDS = {Exit.FAILED: "BAD", Exit.RELEASE_DEFECT: "DEFECT"}


@dataclass
class Line:
    kind: str
    """BAD, DEFECT or UNPROVEN."""
    name: str
    address: str
    """npu-smi's ids, the serial number and the PCI address."""
    evidence: str
    action: str

    def __str__(self) -> str:
        address = f" ({self.address})" if self.address else ""
        action = f". To do: {self.action}" if self.action else ""
        return f"{self.kind} {self.name}{address}: {self.evidence}{action}."


def conclusion(report: Report) -> str:
    if report.qualified:
        accepted = accepted_defects(report)
        beside = f" Accepted defects: {some_of(accepted, 32)}." if accepted else ""
        if others := len(report.cases) - report.counts()[Verdict.PASS]:
            beside = f" {counted(others, 'result')} did not pass, on all peers alike.{beside}"
        return f"QUALIFIED {report.scope}.{beside}"
    unreal = [each.evidence for each in report.grounds if each.rule == "simulated"]
    if unreal and not report.gate:
        return f"NOT QUALIFIED: {unreal[0]}."
    release = report.answers.get("release", "not proven")
    answers = f"{_answer_on_nodes(report)}, and the release is {release}"
    if unreal and all(run.expected.rehearsal for run in report.each_run()):
        answers = f"{unreal[0]}. In this rehearsal {answers}"
    return f"NOT QUALIFIED: {answers}." + (f" Tested {report.scope}." if report.cases else "")


def _answer_on_nodes(report: Report) -> str:
    answer = report.answers.get("nodes", "not proven")
    if len(report.nodes) == 1 and report.nodes[0].answer == answer:
        return f"the node is {answer}"
    count = sum(node.answer == answer for node in report.nodes)
    if 0 < count < len(report.nodes):
        return f"{count} of {len(report.nodes)} nodes {'is' if count == 1 else 'are'} {answer}"
    return f"the nodes are {answer}"


def accepted_defects(report: Report) -> list[str]:
    names = {name for each in (report, *report.runs) for name in each.expected.accepted}
    return sorted(names.intersection(defect.name for defect in report.defects))


def left_out(report: Report) -> list[str]:
    """Each reason once, however many nodes have it."""
    reasons = (each for run in report.each_run() for each in run.expected.left_out)
    return [f"{each.suite} does not apply: {each.why}" for each in dict.fromkeys(reasons)]


def lines_of(report: Report) -> list[Line]:
    """The bad parts first. All the objections to one part fold into its line."""
    groups: dict[object, list[Objection]] = defaultdict(list)
    for each in report.grounds:
        if each.rule != "simulated":
            is_one_part = len(each.subjects) == 1 and not each.subjects[0].release
            groups[each.subjects if is_one_part else each].append(each)
    address_of = address_finder(report)
    lines = [_line(objections, address_of) for objections in groups.values()]
    return sorted(lines, key=lambda line: ("BAD", "UNPROVEN", "DEFECT").index(line.kind))


def _line(objections: Sequence[Objection], address_of: Callable[[Subject], str]) -> Line:
    first = objections[0]
    kind = _STATUS_WORDS.get(first.status, "UNPROVEN")
    if first.rule in ("release-defect", "release-regression"):
        kind = "DEFECT"
    evidence = list(dict.fromkeys(each.evidence or each.text for each in objections))
    more = f"; and {len(evidence) - MAX_EVIDENCE} more" if len(evidence) > MAX_EVIDENCE else ""
    return Line(
        "BAD" if first.rule == "case-failed" else kind,
        name_subjects(first.subjects) or "an earlier merge",
        address_of(first.subjects[0]) if len(first.subjects) == 1 else "",
        "; ".join(evidence[:MAX_EVIDENCE]).removesuffix(".") + more,
        first.action.rstrip("."),
    )


def address_finder(report: Report) -> Callable[[Subject], str]:
    addresses = {(node.name, each.card): each for node in report.nodes for each in node.addresses}

    def address_of(part: Subject) -> str:
        found = (addresses.get((part.node, card)) for card in part.cards)
        return " to ".join(_describe(each) for each in found if each)

    return address_of


def _describe(address: CardAddress) -> str:
    words = [f"NPU {address.npu} chip {address.chip}"]
    words += [f"serial {address.serial}"] if address.serial else []
    words += [f"PCI {address.pci}"] if address.pci else []
    return ", ".join(words)


def nodes_to_drain(report: Report) -> list[str]:
    """By the scheduler's names."""
    names = {run.node: str(run.environment.get("node_name", run.node)) for run in report.each_run()}
    parts = (part for each in report.grounds if each.drain for part in each.subjects)
    return sorted({names[part.node] for part in parts if names.get(part.node)})


def silent_nodes(report: Report) -> list[str]:
    """Those whose names are known, and that never reported."""
    return [node.name for node in report.nodes if not node.suites]
