"""The report's tables, from what the cases recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from accel_testkit import CaseResult, Report, Table, Verdict, heat_map

_Figures = dict[tuple[int, int], float | None]


def tables(report: Report) -> list[Table]:
    by_configuration = defaultdict(list)
    for case in report.cases:
        by_configuration[case.configuration].append(case)
    found = [_overview(by_configuration)]
    if gpus := report.environment.get("gpus"):
        rows = [
            [str(pe), str(gpu["index"]), gpu["pci"], gpu["name"]] for pe, gpu in enumerate(gpus)
        ]
        found.append(Table("The GPU of each PE", ["PE", "GPU", "PCI address", "name"], rows))
    for name, cases in by_configuration.items():
        found += _link_tables(name, cases)
    return found


def _overview(by_configuration: dict[str, list[CaseResult]]) -> Table:
    rows = []
    for name, cases in by_configuration.items():
        jobs = [case.facts["job"] for case in cases if "job" in case.facts]
        job = jobs[0] if jobs else {}
        counts = Counter(case.verdict for case in cases)
        passed = f"{counts[Verdict.PASS]} of {len(cases)}"
        described = [str(job.get(key) or "") for key in ("hosts", "pes", "gpus", "backend", "path")]
        rows.append([name, *described, passed, str(counts[Verdict.UNSUPPORTED])])
    columns = ["configuration", "hosts", "PEs", "GPUs", "backend", "path", "passed", "unsupported"]
    return Table("By configuration", columns, rows)


def _link_tables(name: str, cases: Sequence[CaseResult]) -> Iterator[Table]:
    timed = {case.facts["bytes"]: case.facts for case in cases if "links" in case.facts}
    if not timed:
        return
    rows = []
    for nbytes, facts in sorted(timed.items()):
        latency = median(link["latency"] for link in facts["links"])
        interval = median(link["interval"] for link in facts["links"])
        figures = (f"{latency:.2f}", f"{nbytes / interval:.1f}", f"{1e6 / interval:.0f}")
        rows.append([str(nbytes), *figures])
    columns = ["bytes", "latency, µs", "MB/s", "messages/s"]
    yield Table(f"{name}: stream puts by size, the median of all pairs", columns, rows)

    smallest, largest = min(timed), max(timed)
    latencies: _Figures = {_pair(link): link["latency"] for link in timed[smallest]["links"]}
    rates: _Figures = {_pair(link): largest / link["interval"] for link in timed[largest]["links"]}
    title = f"MB/s at {largest} B"
    by_kernel = [case.facts for case in cases if "bandwidths" in case.facts]
    if by_kernel:
        facts = max(by_kernel, key=lambda each: each["bytes"])
        rates = {(sender, receiver): rate / 1e6 for sender, receiver, rate in facts["bandwidths"]}
        title = f"MB/s at {facts['bytes']} B, from many workgroups"
    failed: _Figures = {
        (sender, receiver): None
        for case in cases
        for sender, receiver in case.facts.get("bad_links", ())
    }
    labels = [f"PE {pe}" for pe in range(1 + max(sender for sender, _ in rates))]
    yield heat_map(f"{name}: latency of {smallest} B, in µs", labels, latencies | failed)
    yield heat_map(f"{name}: {title}", labels, rates | failed, higher_is_better=True)


def _pair(link: dict[str, int]) -> tuple[int, int]:
    return link["from"], link["to"]
