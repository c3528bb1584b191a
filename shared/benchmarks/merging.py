"""Merging, comparing and rendering must take time in proportion to the number of results."""

from __future__ import annotations

import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from accel_testkit.reports.merging import merge
from accel_testkit.results import RESULTS_FILE, CaseResult, Report, Verdict

SMALL, LARGE = 9_600, 96_000
# The time for each result, at the large size against the small. Quadratic growth would give 10.
TARGET = 1.5
REPEATS = 3
CARDS = 8
VERDICTS = [Verdict.PASS] * 47 + [Verdict.FAIL, Verdict.FALLBACK, Verdict.UNSUPPORTED]


def write_fleet(folder: Path, nodes: int, cases: int) -> None:
    generator = random.Random(0)
    for node in range(nodes):
        report = Report("toy", {"device": "npu", "simulated": False, "node": f"node{node}"})
        report.hardware = "npu"
        for card in range(CARDS):
            for number in range(cases):
                name = f"test_area{number % 12}.py::test_case[{number}]"
                verdict, seconds = generator.choice(VERDICTS), generator.random()
                case = CaseResult(name, verdict, seconds, repro=f"toy --case '{name}'", card=card)
                case.facts = {"product_us": generator.gauss(100, 2)}
                report.cases.append(case)
        report.complete = True
        (folder / str(node)).mkdir(parents=True)
        report.save(folder / str(node) / RESULTS_FILE)


def seconds_to_merge(nodes: int, cases: int) -> float:
    times = []
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch, "runs")
        write_fleet(runs, nodes, cases)
        for _ in range(REPEATS):
            start = time.process_time()
            merge([runs], Path(scratch, "merged"), baseline_path=runs / "0")
            times.append(time.process_time() - start)
    return min(times)


def main() -> int:
    shapes: dict[str, Callable[[int], tuple[int, int]]] = {
        "100 to 1,000 nodes": lambda results: (results // (CARDS * 12), 12),
        "more cases": lambda results: (2, results // (CARDS * 2)),
    }
    ratios = []
    for name, shape in shapes.items():
        small, large = (seconds_to_merge(*shape(results)) for results in (SMALL, LARGE))
        ratios.append((large / LARGE) / (small / SMALL))
        print(
            f"{name}: {SMALL:,} results in {small:.2f} s, {LARGE:,} in {large:.2f} s; "
            f"{ratios[-1]:.2f} times the time for each (target {TARGET})"
        )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
