"""The `npu-inductor-tests` command."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from packaging.version import Version

from accel_testkit import (
    CannotRun,
    Configuration,
    Option,
    Run,
    Stack,
    Suite,
    UsageError,
    chip_family,
    run_suite,
)
from npu_inductor_tests.tables import tables

KNOWN_DEFECTS = Path(__file__).with_name("known-defects.txt")
MODE_VARIABLE = "INDUCTOR_INDIRECT_MEMORY_MODE"
DEFAULT_MODE = "simd_simt_mix"
OTHER_MODES = ("simt_only", "simt_template", "fallback")
# Only with the first does torch_npu compile its kernels' index checks, and only with the second
# does triton-ascend's launcher pass the buffer that a failed check writes to.
INDEX_CHECKS = {"INDUCTOR_ASCEND_DEBUG": "1", "TRITON_DEVICE_PRINT": "1"}
NPU_CONFIGURATIONS = [
    Configuration(DEFAULT_MODE, {MODE_VARIABLE: DEFAULT_MODE}),
    *(Configuration(mode, {MODE_VARIABLE: mode}, "standard") for mode in OTHER_MODES),
    Configuration("debug", {MODE_VARIABLE: DEFAULT_MODE, **INDEX_CHECKS}, "standard", True),
]
DISABLING_VARIABLES = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")
DEFAULT_BUDGET = 300
CASES = Path(__file__).with_name("cases")


def configurations(run: Run) -> list[Configuration]:
    if run.device_type != "npu":
        return []
    if not run.options.get("real_compiler"):
        return NPU_CONFIGURATIONS
    return [
        replace(each, environment={**each.environment, "ACL_SIM_REAL_COMPILER": "1"})
        for each in NPU_CONFIGURATIONS
    ]


def has_triton(chip: str) -> bool:
    """triton-ascend has no target for the first 910 or for a 310P."""
    return chip_family(chip) not in ("910A", "310P")


def _compiles_indirect_operators(release: Version) -> bool:
    series = release.release[:2]
    return series >= (2, 13) or (series == (2, 10) and release >= Version("2.10.0.post7"))


def why_not(stack: Stack) -> str | None:
    if stack.family not in ("", "950"):
        return f"torch_npu compiles indirect operators only for an Ascend950, not an {stack.chip}"
    release = stack.version("torch_npu")
    if stack.family and release and not _compiles_indirect_operators(release):
        return f"indirect kernels are known of torch_npu 2.10.0.post7 and from 2.13, not {release}"
    return None


def optional_areas(environment: Mapping[str, Any]) -> list[str]:
    """Where the suite does not apply, its own command still checks what ATen does instead."""
    if not why_not(Stack(environment.get("chip", ""), versions=environment.get("versions", {}))):
        return []
    return [path.stem.removeprefix("test_") for path in sorted(CASES.glob("test_*.py"))]


def _check_options(run: Run) -> None:
    if (budget := run.options.get("budget")) is not None:
        if not 0 < budget < math.inf:
            raise UsageError("--budget needs a number of seconds above 0")
        if run.level != "full":
            raise UsageError("--budget needs --level full, the only level that searches")
    if run.options.get("real_compiler"):
        if run.device != "sim":
            raise UsageError("--real-compiler needs --device sim: a card always uses its compiler")
        if not find_spec("ascendnpuir"):
            raise UsageError(
                "--real-compiler needs acl-sim's compiler extra: "
                "pip install './packages/acl-sim[compiler]'"
            )


def prepare(run: Run) -> None:
    _check_options(run)
    if run.options["bench"] and run.device == "sim":
        raise UsageError("--bench refuses to time the simulator: its times say nothing of a card")
    for variable in DISABLING_VARIABLES:
        if os.environ.get(variable) == "1":
            raise CannotRun(f"{variable}=1 turns torch.compile off: unset it")
    if run.device == "sim" and not (find_spec("triton") and find_spec("ml_dtypes")):
        raise CannotRun(
            "--device sim needs Python 3.10 or 3.11, and acl-sim's Triton extra: "
            "pip install './packages/acl-sim[triton]'"
        )
    if run.device == "npu" and find_spec("torch_npu") and not find_spec("triton"):
        raise CannotRun("torch_npu compiles kernels with triton-ascend, which is not installed")


SUITE = Suite(
    name="npu-inductor-tests",
    description="Check what torch.compile generates for gather, scatter and index operators.",
    cases=CASES,
    devices=("npu", "sim", "cpu", "cuda"),
    configurations=configurations,
    options=(
        Option("--bench", "time eager against compiled code instead", "switch", narrows=True),
        Option(
            "--budget",
            f"how long level full tries generated programs ({DEFAULT_BUDGET})",
            "number",
            "SECONDS",
        ),
        Option(
            "--real-compiler",
            "on the simulator, pass kernels through the vendor's compiler",
            "switch",
        ),
        Option("--known-defects", "print the known defects", prints=KNOWN_DEFECTS.read_text),
    ),
    prepare=prepare,
    tables=tables,
    run_on=("2.9.0", "2.10.0", "2.10.0.post4", "2.10.0.post7", "2.12.0", "2.13.0"),
    simulator={"soc": "Ascend950PR_9579"},
    variables=("NPU_INDUCTOR_FALLBACK_LIST", "TORCHINDUCTOR_NPU_BACKEND", "INDUCTOR_ASCEND_DEBUG"),
    known=lambda run: [] if run.options.get("bench") else [KNOWN_DEFECTS],
    optional_areas=optional_areas,
    why_not=why_not,
    timeout=600,  # a card's autotuner compiles and times hundreds of tilings for each kernel
)


def main() -> int:
    return run_suite(SUITE)
