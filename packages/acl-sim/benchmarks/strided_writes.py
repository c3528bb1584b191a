"""How the cost of --check grows when two streams write alternate columns of one cache."""

import os
import subprocess
import sys
import time

import acl_sim

FEW, MANY = 400, 4000
ROUNDS = 7
MOST_GROWTH = 12


def measure() -> int:
    import torch
    import torch_npu

    streams = [torch_npu.npu.Stream(), torch_npu.npu.Stream()]

    def cpu_seconds(writes: int) -> float:
        cache = torch.zeros(16, MANY, 8, device="npu")
        torch_npu.npu.synchronize()
        start = time.process_time()
        for column in range(writes):
            with torch_npu.npu.stream(streams[column % 2]):
                cache[:, column].fill_(1)
        torch_npu.npu.synchronize()
        return time.process_time() - start

    rounds = [(cpu_seconds(FEW), cpu_seconds(MANY)) for _ in range(ROUNDS)]
    few, many = map(min, zip(*rounds, strict=True))
    growth = many / few
    verdict = "" if growth <= MOST_GROWTH else "MISSED"
    print(f"ten times the strided writes, --check: {growth:.1f}, at most {MOST_GROWTH} {verdict}")
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    if acl_sim.is_active(os.environ):
        sys.exit(measure())
    command = [sys.executable, "-m", "acl_sim", "run", "--check", "--", sys.executable, __file__]
    sys.exit(subprocess.run(command, env={**os.environ, "TASK_QUEUE_ENABLE": "0"}).returncode)
