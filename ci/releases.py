"""Every suite on every release of torch_npu, on the simulator.

On each, every failure must be a shipped defect, and every defect that is expected must be met: by
a case, and by its script.
"""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RELEASES = ("2.9.0", "2.10.0", "2.10.0.post4", "2.10.0.post7", "2.12.0", "2.13.0")
A_910B, A_950 = "Ascend910B3", "Ascend950PR_9579"
CHIPS = (A_910B, A_950)
WITHOUT_THE_950 = ("2.9.0",)
FAILURES = ("fail", "crash", "hang")


@dataclass(frozen=True)
class Sample:
    """What a suite runs unless a level is asked for. It must reach each of the suite's defects."""

    level: str
    chips: tuple[str, ...] = (A_910B,)
    keyword: str = ""


GRAPH_CASES = ("(queue1-expandable and not test_shutdown.py)", "test_settings.py", "lazy_reclaim")
INDUCTOR_CASES = (
    "test_alone[simd_simt_mix- and -plain]",
    "test_gradient[simd_simt_mix-index_select-plain]",
    "test_programs.py and not test_program[ and not test_search",
    "test_settings.py and index_put",
    "test_index_from_an_input[simd_simt_mix- and (gather-size] or index_select-minus_one])",
    "gather-growing] and (simd_simt_mix or simt_template)",
    "test_alone[simt_template-gather-plain]",
    "test_producer[simt_template-gather-scaled_values]",
)
SAMPLES = {
    "card-health-tests": Sample("quick"),
    "npu-graph-tests": Sample("standard", keyword=" or ".join(GRAPH_CASES)),
    "acl-hook-tests": Sample("quick"),
    "npu-collective-tests": Sample(
        "standard", CHIPS, "not (large or speed or fsdp or int8 or int32 or int64 or bfloat16)"
    ),
    "npu-inductor-tests": Sample("full", CHIPS, " or ".join(INDUCTOR_CASES)),
}


@dataclass(frozen=True)
class Node:
    """A simulated one, with the CANN that its release was published for."""

    release: str
    chip: str
    commands: Path
    """The `bin` folder of an environment."""

    @functools.cached_property
    def known(self) -> Any:
        ask = ["defects", f"torch_npu=={self.release}", "--chip", self.chip, "--json"]
        answer = subprocess.check_output([self.commands / "accel-testkit", *ask])
        return json.loads(answer)["releases"][0]

    def run(self, command: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        cann = [f"--cann={version}" for version in self.known["cann"][:1]]
        # Cases judge by results, as on a card, and some race on purpose.
        simulator = ["run", "--soc", self.chip, "--cards", "2", "--no-check", *cann, "--"]
        return subprocess.run(
            [self.commands / "acl-sim", *simulator, self.commands / command, *arguments],
            env={**os.environ, "PATH": f"{self.commands}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )


def check_suite(node: Node, suite: str, level: str | None, out: Path) -> tuple[str, list[str]]:
    """The count of each verdict, and what is wrong."""
    shutil.rmtree(out, ignore_errors=True)
    sample = Sample(level) if level else SAMPLES[suite]
    selection = ["--level", sample.level, *(["-k", sample.keyword] if sample.keyword else [])]
    done = node.run(suite, "--device", "sim", "--out", out, *selection)
    if done.returncode not in (0, 1):
        return "could not run", [done.stdout[-2000:]]
    results = json.loads((out / "results.json").read_text())
    verdicts = Counter(case["verdict"] for case in results["cases"])
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    return counts, surprises(results, node.release, node.known["defects"])


def surprises(results: Mapping[str, Any], release: str, defects: list[Any]) -> list[str]:
    if (found := results["environment"]["versions"]["torch_npu"]) != release:
        return [f"it ran on torch_npu {found}"]
    cases = results["cases"]
    problems = [
        f"{case['id']}: {case['reason'][:300]}" for case in cases if case["verdict"] in FAILURES
    ]
    met = {case.get("defect") for case in cases}
    # One that is confined further, as to the CPU's back end, is left to its script.
    expected = [each for each in defects if each["suite"] == results["suite"] and not each["where"]]
    unmet = [each["name"] for each in expected if each["name"] not in met]
    return problems + [f"{name} was expected, but not met" for name in unmet]


def check_scripts(node: Node, defects: list[Any]) -> tuple[str, list[str]]:
    suites = dict.fromkeys(each["suite"] for each in defects)
    options = ["--chip", node.chip, *(f"--only={each['name']}" for each in defects)]
    done = node.run("python", "-m", "accel_testkit.defect_scripts", *options, *suites)
    shown = done.stdout.count(": shown\n")
    return f"{shown} of {len(defects)} show their defect", [done.stdout] if done.returncode else []


def check_release(
    release: str, commands: Path, suites: list[str], level: str | None, out: Path
) -> list[str]:
    """Prints each run's outcome, and returns what is wrong."""
    problems: list[str] = []

    def report(node: Node, what: str, summary: str, found: list[str]) -> None:
        print(f"{release}, {node.chip}, {what}: {summary}", *found, sep="\n  ", flush=True)
        problems.extend(f"{release}, {node.chip}, {what}: {each}" for each in found)

    shown: set[str] = set()
    for chip in [A_910B] if release in WITHOUT_THE_950 else CHIPS:
        node = Node(release, chip, commands)
        chosen = [suite for suite in suites if node.chip in SAMPLES[suite].chips]
        for suite in chosen:
            report(node, suite, *check_suite(node, suite, level, out / release / node.chip / suite))
        expected = [each for each in node.known["defects"] if each["suite"] in chosen]
        if defects := [each for each in expected if each["name"] not in shown]:
            report(node, "scripts", *check_scripts(node, defects))
            shown.update(each["name"] for each in defects)
    return problems
