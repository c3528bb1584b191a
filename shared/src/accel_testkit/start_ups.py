"""Timing a suite on the simulator, in bare start-ups: importing torch_npu and making one tensor."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping

from accel_testkit.errors import Exit
from accel_testkit.node.devices import worker_environment

START_UP = "import torch, torch_npu; torch.ones(1, device='npu').cpu()"
START_UPS_EACH_SIDE = 2


def time_levels(module: str, targets: Mapping[str, float]) -> int:
    """Print the ratio for each level of a suite, and return 1 if one is over its target."""
    simulated = worker_environment("sim", {})

    def start_ups() -> list[float]:
        return [_seconds(["-c", START_UP], simulated) for _ in range(START_UPS_EACH_SIDE)]

    missed = False
    for level, target in targets.items():
        before = start_ups()
        with tempfile.TemporaryDirectory() as out:
            took = _seconds(["-m", module, "--device=sim", "--level", level, "--out", out], None)
        bare = statistics.median(before + start_ups())
        missed |= took > target * bare
        ratio = f"{took / bare:.1f} start-ups of {bare:.1f} s"
        print(f"{level}: {took:.1f} s, {ratio}; the target is {target}")
    return Exit.FAILED if missed else Exit.PASSED


def _seconds(arguments: list[str], environment: Mapping[str, str] | None) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start
