"""The `card-health-tests` command."""

from __future__ import annotations

from pathlib import Path

from accel_testkit import Option, Run, Suite, UsageError, run_suite
from card_health_tests.tables import tables

LONGEST_BURN = 7 * 24 * 3600


def prepare(run: Run) -> None:
    duration = run.options.get("duration")
    if duration is not None and not 0 < duration <= LONGEST_BURN:
        raise UsageError(f"--duration: {duration:g} is not above 0 and at most {LONGEST_BURN} s")
    if run.options.get("stress_detect") and run.device_type != "npu":
        raise UsageError("--stress-detect is a test of Ascend cards")


SUITE = Suite(
    name="card-health-tests",
    description="Qualify the memory, arithmetic and speed of each card.",
    cases=Path(__file__).with_name("cases"),
    devices=("npu", "sim", "rocm", "cuda"),
    options=[
        Option("--duration", "burn for this many seconds in all", "number", "S"),
        Option("--stress-detect", "also run Ascend's own test, which changes voltages", "switch"),
    ],
    prepare=prepare,
    tables=tables,
    run_on=("2.9.0", "2.10.0", "2.10.0.post4", "2.10.0.post7", "2.12.0", "2.13.0"),
    simulator={"clock": "modelled"},
    # `qualify` objects by itself to sensors that cannot be read.
    optional_areas=lambda environment: ["sensors"],
    proves_health=True,
)


def main() -> int:
    return run_suite(SUITE)
