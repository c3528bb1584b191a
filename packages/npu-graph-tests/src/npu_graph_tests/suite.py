"""The `npu-graph-tests` command: its configurations and its tables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accel_testkit import Configuration, Report, Run, Suite, Table, chip_family, run_suite

KNOWN_DEFECTS = Path(__file__).with_name("known-defects.txt")
# Whoever sets these runs jobs with them, so they become a configuration of their own.
USERS_VARIABLES = ("TASK_QUEUE_ENABLE", "PYTORCH_NPU_ALLOC_CONF")
AREAS_WITH_GRAPHS_ONLY = (
    "capture",
    "illegal",
    "memory",
    "random",
    "replay",
    "shutdown",
    "training",
    "update",
)
AREAS_WITH_FLOAT32_PRODUCTS = ("mixed_precision", "optimisers")
ALLOCATORS = {"plain": "expandable_segments:False", "expandable": "expandable_segments:True"}


def _npu(queue: int, allocator: str, level: str, *, opt_in: bool = False) -> Configuration:
    variables = {
        "TASK_QUEUE_ENABLE": str(queue),
        "ASCEND_LAUNCH_BLOCKING": "0",
        "PYTORCH_NPU_ALLOC_CONF": ALLOCATORS[allocator],
    }
    return Configuration(f"queue{queue}-{allocator}", variables, level, opt_in)


NPU_CONFIGURATIONS = [
    _npu(0, "plain", "quick"),
    _npu(1, "expandable", "quick"),
    _npu(1, "plain", "standard"),
    _npu(0, "expandable", "standard"),
    _npu(2, "plain", "standard", opt_in=True),
    Configuration("blocking", {"ASCEND_LAUNCH_BLOCKING": "1"}, "standard", opt_in=True),
]
# CUDA has no task queue.
CUDA_CONFIGURATIONS = [
    Configuration(f"queue0-{name}", {"PYTORCH_CUDA_ALLOC_CONF": setting})
    for name, setting in ALLOCATORS.items()
]


def configurations(run: Run) -> list[Configuration]:
    if run.device == "cuda":
        return CUDA_CONFIGURATIONS
    if any(os.environ.get(name) for name in USERS_VARIABLES):
        return [*NPU_CONFIGURATIONS, Configuration("user", {"ASCEND_LAUNCH_BLOCKING": "0"})]
    return NPU_CONFIGURATIONS


def optional_areas(environment: Mapping[str, Any]) -> list[str]:
    family = chip_family(environment.get("chip", ""))
    release = environment.get("versions", {}).get("torch_npu", "")
    if family == "910A":
        return [*AREAS_WITH_GRAPHS_ONLY, *AREAS_WITH_FLOAT32_PRODUCTS, "settings"]
    areas = ["update", *AREAS_WITH_FLOAT32_PRODUCTS] if family == "310P" else []
    if release.startswith(("2.5.", "2.6.")):
        areas += ["random", "callbacks"]
    return areas


def tables(report: Report) -> list[Table]:
    found = [_facts(report, "Graphs that fit on a card", "one stream", "two streams")]
    if not report.environment.get("simulated"):  # simulated times mean nothing
        found.append(_facts(report, "Replay against eager", "eager µs", "replay µs", "speed-up"))
    return [table for table in found if table.rows]


def _facts(report: Report, title: str, *names: str) -> Table:
    rows = [
        [case.configuration, str(case.card), *(str(case.facts[name]) for name in names)]
        for case in report.cases
        if case.facts.keys() >= set(names)
    ]
    return Table(title, ["configuration", "card", *names], rows)


SUITE = Suite(
    name="npu-graph-tests",
    description="Qualify graph capture, streams and events of torch_npu and CANN.",
    cases=Path(__file__).with_name("cases"),
    devices=("npu", "sim", "cuda"),
    configurations=configurations,
    tables=tables,
    run_on=("2.9.0", "2.10.0", "2.10.0.post4", "2.10.0.post7", "2.12.0", "2.13.0"),
    variables=("PYTORCH_NO_NPU_MEMORY_CACHING", *USERS_VARIABLES),
    known=lambda run: [KNOWN_DEFECTS],
    optional_areas=optional_areas,
    side_by_side=True,
)


def main() -> int:
    return run_suite(SUITE)
