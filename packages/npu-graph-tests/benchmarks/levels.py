"""How long each level takes on the simulator, in bare start-ups (import and a first tensor)."""

import statistics
import subprocess
import sys
import tempfile
import time

LIMITS = {"quick": 6, "standard": 40}
START_UP = "import torch, torch_npu; torch.ones(1, device='npu').cpu()"


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def start_up() -> float:
    return seconds("-m", "acl_sim", "run", "--", sys.executable, "-c", START_UP)


def main() -> int:
    start_up()  # compiles the simulator
    missed = False
    for level, limit in LIMITS.items():
        bare = statistics.median(start_up() for _ in range(3))
        with tempfile.TemporaryDirectory() as out:
            took = seconds("-m", "npu_graph_tests", "--device=sim", "--level", level, "--out", out)
        missed |= took > limit * bare
        print(
            f"{level}: {took:.1f} s, {took / bare:.1f} start-ups of {bare:.1f} s; at most {limit}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
