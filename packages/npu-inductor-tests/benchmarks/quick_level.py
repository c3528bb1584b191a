"""`--level quick` on the simulator, with empty Inductor caches, against a bare start-up."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from acl_sim import activate

TARGET = 15
START_UP = "import torch, torch_npu; torch.ones(1).npu().cpu()"


def seconds(*arguments, environment=None):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    simulated = activate(os.environ, {"soc": "Ascend950"})
    start_ups = [seconds("-c", START_UP, environment=simulated) for _ in range(3)]
    with tempfile.TemporaryDirectory() as out:
        quick = seconds("-m", "npu_inductor_tests", "--device=sim", "--level=quick", "--out", out)
    start_ups += [seconds("-c", START_UP, environment=simulated) for _ in range(2)]
    start_up = statistics.median(start_ups)
    ratio = quick / start_up
    print(
        f"quick {quick:.1f} s, start-up {start_up:.1f} s: {ratio:.1f} start-ups (target {TARGET})"
    )
    return ratio > TARGET


if __name__ == "__main__":
    sys.exit(main())
