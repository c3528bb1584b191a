"""The standard level, in bare start-ups of torch_npu on the simulator."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from acl_sim import activate

TARGET = 20
BARE = [sys.executable, "-c", "import torch, torch_npu; torch.empty(1, device='npu')"]


def measure(command, environment):
    """Seconds on the clock, and of CPU time."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


if __name__ == "__main__":
    environment = activate(os.environ)
    bare = [measure(BARE, environment) for _ in range(2)]
    with tempfile.TemporaryDirectory() as out:
        suite = measure([sys.executable, "-m", "acl_hook_tests", "--out", out], environment)
    bare += [measure(BARE, environment) for _ in range(2)]
    ratios = []
    for clock, whole, each in zip(("wall", "CPU"), suite, zip(*bare, strict=True), strict=True):
        ratios.append(whole / statistics.median(each))
        print(f"{clock}: {whole:.1f} s, {ratios[-1]:.1f} start-ups; the target is {TARGET}")
    sys.exit(int(ratios[0] > TARGET))
