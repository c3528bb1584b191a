"""The `npu-collective-tests` command."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accel_testkit import Configuration, Option, Run, Suite, UsageError, run_suite
from npu_collective_tests.limits import CASE_SECONDS
from npu_collective_tests.support import areas_beyond
from npu_collective_tests.tables import tables

KNOWN_DEFECTS = Path(__file__).with_name("known-defects.txt")
MAX_RANKS = 16
VARIABLES = (
    *("TASK_QUEUE_ENABLE", "RANK_TABLE_FILE", "HCCL_INTRA_ROCE_ENABLE", "HCCL_INTRA_PCIE_ENABLE"),
    *("HCCL_OP_EXPANSION_MODE", "HCCL_ALGO", "HCCL_BUFFSIZE"),
)


def prepare(run: Run) -> None:
    ranks = run.options["ranks"]
    if ranks is not None and not 1 <= ranks <= MAX_RANKS:
        raise UsageError(f"--ranks: {ranks} is not from 1 to {MAX_RANKS}")


def configurations(run: Run) -> list[Configuration]:
    """Only one: the library's variables are the user's, as in their jobs."""
    ranks = run.options["ranks"]
    cards = {"ACL_SIM_CARDS": str(ranks)} if ranks and run.device == "sim" else {}
    return [Configuration("world", cards, spans_nodes=True)]


def optional_areas(environment: Mapping[str, Any]) -> list[str]:
    chip = environment.get("chip", "")
    has_no_pair = environment.get("cards") == 1
    return [*areas_beyond(chip), *(["links", "point_to_point"] if has_no_pair else [])]


SUITE = Suite(
    name="npu-collective-tests",
    description="Qualify HCCL's collectives, and every link between cards.",
    cases=Path(__file__).with_name("cases"),
    devices=("npu", "sim", "cuda"),
    configurations=configurations,
    options=[
        Option(
            "--ranks",
            "use only the first N cards of each node; on sim, simulate N",
            kind="integer",
            metavar="N",
            narrows=True,
        )
    ],
    prepare=prepare,
    tables=tables,
    run_on=("2.9.0", "2.10.0", "2.10.0.post4", "2.10.0.post7", "2.12.0", "2.13.0"),
    simulator={"cards": "2"},
    variables=VARIABLES,
    known=lambda run: [KNOWN_DEFECTS],
    timeout=CASE_SECONDS,
    optional_areas=optional_areas,
    per_card=False,
)


def main() -> int:
    return run_suite(SUITE)
