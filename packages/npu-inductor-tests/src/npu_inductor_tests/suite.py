"""The `npu-inductor-tests` command."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from accel_testkit import CannotRun, Configuration, Option, Run, Suite, UsageError, run_suite
from npu_inductor_tests.tables import tables

KNOWN_DEFECTS = Path(__file__).with_name("known-defects.txt")
MODE_VARIABLE = "INDUCTOR_INDIRECT_MEMORY_MODE"
DEFAULT_MODE = "simd_simt_mix"
OTHER_MODES = ("simt_only", "simt_template", "fallback")
NPU_CONFIGURATIONS = [
    Configuration(DEFAULT_MODE, {MODE_VARIABLE: DEFAULT_MODE}),
    *(Configuration(mode, {MODE_VARIABLE: mode}, "standard") for mode in OTHER_MODES),
    # Only with this variable does torch_npu compile its kernels' index checks.
    Configuration(
        "debug", {MODE_VARIABLE: DEFAULT_MODE, "INDUCTOR_ASCEND_DEBUG": "1"}, "standard", True
    ),
]
DISABLING_VARIABLES = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")


def prepare(run: Run) -> None:
    if run.options["bench"] and run.device == "sim":
        raise UsageError("--bench refuses to time the simulator: its times say nothing of a card")
    for variable in DISABLING_VARIABLES:
        if os.environ.get(variable) == "1":
            raise CannotRun(f"{variable}=1 turns torch.compile off: unset it")
    if run.device == "sim" and not (find_spec("triton") and find_spec("ml_dtypes")):
        raise CannotRun(
            "--device sim needs acl-sim's Triton extra: pip install './packages/acl-sim[triton]'"
        )
    if run.device == "npu" and find_spec("torch_npu") and not find_spec("triton"):
        raise CannotRun("torch_npu compiles kernels with triton-ascend, which is not installed")


SUITE = Suite(
    name="npu-inductor-tests",
    description="Check what torch.compile generates for gather, scatter and index operators.",
    cases=Path(__file__).with_name("cases"),
    devices=("npu", "sim", "cpu", "cuda"),
    configurations=lambda run: NPU_CONFIGURATIONS if run.device_type == "npu" else (),
    options=(
        Option("--bench", "time eager against compiled code instead", "switch", narrows=True),
        Option("--strict", "fail on the defects that the suite ships as known", "switch"),
        Option("--known-defects", "print those defects", prints=KNOWN_DEFECTS.read_text),
    ),
    prepare=prepare,
    tables=tables,
    simulator={"soc": "Ascend950PR_9579"},
    variables=("NPU_INDUCTOR_FALLBACK_LIST", "TORCHINDUCTOR_NPU_BACKEND", "INDUCTOR_ASCEND_DEBUG"),
    known=lambda run: (
        [] if run.options.get("strict") or run.options.get("bench") else [KNOWN_DEFECTS]
    ),
    timeout=600,  # a card's autotuner compiles and times hundreds of tilings for each kernel
)


def main() -> int:
    return run_suite(SUITE)
