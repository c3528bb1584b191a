"""The suite's tables in the summary and the reports."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from accel_testkit import CaseResult, Report, Table, Verdict
from npu_inductor_tests.operators import OPERATORS

OUTCOMES = {
    "compiled": {Verdict.PASS},
    "fallback": {Verdict.FALLBACK},
    "failed": {Verdict.FAIL, Verdict.CRASH, Verdict.HANG},
    "known": {Verdict.KNOWN},
    "unsupported": {Verdict.UNSUPPORTED},
}


def operator_of(case: CaseResult) -> str | None:
    """From the id, since a case that crashed has recorded nothing."""
    words = re.split(r"[-\[\]]", case.id)
    return next((word for word in words if word in OPERATORS), None)


def tables(report: Report) -> list[Table]:
    configurations = list(dict.fromkeys(case.configuration for case in report.cases))
    found = [_by_operator(report.cases, name) for name in configurations[:1]]
    if len(configurations) > 1:
        rows = [
            [name, *_count([case for case in report.cases if case.configuration == name])]
            for name in configurations
        ]
        found.append(Table("Cases by configuration", ["configuration", *OUTCOMES], rows))
    found += [_kernels(report), _findings(report.cases), _timings(report.cases)]
    return [table for table in found if table.rows]


def _kernels(report: Report) -> Table:
    rows = []
    for name in dict.fromkeys(case.configuration for case in report.cases):
        facts = [case.facts for case in report.cases if case.configuration == name]
        if any(each.get("real_compiler") for each in facts):
            compiled = sum(len(each.get("kernels", ())) for each in facts)
            refused = sum(each.get("refused_kernels", 0) for each in facts)
            rows.append([name, str(compiled), str(refused)])
    columns = ["configuration", "compiled and right", "no tiling compiles"]
    return Table("Kernels through the vendor's compiler", columns, rows)


def _findings(cases: Sequence[CaseResult]) -> Table:
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for case in cases:
        for cause, count, program in case.facts.get("findings", ()):
            counts[cause] += count
            examples.setdefault(cause, program)
    rows = [[cause, str(count), examples[cause]] for cause, count in counts.most_common()]
    tried = sum(case.facts.get("programs", 0) for case in cases)
    return Table(f"Failures of {tried} generated programs", ["cause", "programs", "shrunk"], rows)


def _by_operator(cases: Sequence[CaseResult], configuration: str) -> Table:
    cases = [case for case in cases if case.configuration == configuration]
    groups = {name: [case for case in cases if operator_of(case) == name] for name in OPERATORS}
    rows = [[name, *_count(group)] for name, group in groups.items() if group]
    title = f"Cases by operator ({configuration})" if configuration else "Cases by operator"
    return Table(title, ["operator", *OUTCOMES], rows)


def _count(cases: Sequence[CaseResult]) -> list[str]:
    counts = Counter(case.verdict for case in cases)
    return [str(sum(counts[each] for each in verdicts)) for verdicts in OUTCOMES.values()]


def _timings(cases: Sequence[CaseResult]) -> Table:
    rows = [
        [
            case.id.partition("[")[2].removesuffix("]"),
            "kernel" if case.verdict is Verdict.PASS else "fallback",
            f"{facts['eager_us']:.1f} ±{facts['eager_spread']:.0%}",
            f"{facts['compiled_us']:.1f} ±{facts['compiled_spread']:.0%}",
            f"{facts['bytes'] / facts['eager_us'] / 1000:.2f}",
            f"{facts['bytes'] / facts['compiled_us'] / 1000:.2f}",
            f"{facts['eager_us'] / facts['compiled_us']:.2f}",
        ]
        for case in cases
        if "eager_us" in (facts := case.facts)
    ]
    columns = ["case", "path", "eager µs", "compiled µs", "eager GB/s", "compiled GB/s", "speed-up"]
    return Table("Eager against compiled", columns, rows)
