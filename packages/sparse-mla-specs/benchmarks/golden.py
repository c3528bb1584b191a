"""The golden on CSA prefill: its rate beside float32 matmul, its scaling, and its memory."""

import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from sparse_mla_specs import make_case, sparse_flash_mla

QUERIES, HEADS, KEYS, DEPTH = 1024, 64, 640, 512
MATRIX = 2048
ROUNDS = 2


def prefill(queries: int) -> dict[str, Any]:
    """Every query has 128 keys in its window and 512 in its list."""
    case = make_case("prefill", "CSA", [queries], [queries + 7168], heads=HEADS)
    return case.inputs(memory_limit=2**40)


def seconds(work: Callable[[], object], threads: int = 1) -> float:
    """One thread is timed in CPU seconds, which leave out the turns of other processes."""
    torch.set_num_threads(threads)
    clock = time.process_time if threads == 1 else time.perf_counter
    start = clock()
    work()
    return clock() - start


def resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def working_mebibytes(arguments: dict[str, Any]) -> float:
    torch.set_num_threads(2)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident("VmRSS")
    outputs = sparse_flash_mla(**arguments)
    return (resident("VmHWM") - before - sum(output.nbytes for output in outputs)) / 2**20


def main() -> int:
    small, large = prefill(QUERIES), prefill(10 * QUERIES)
    memory = working_mebibytes(large)
    matrix = torch.randn(MATRIX, MATRIX)
    rounds: dict[str, list[float]] = {"matmul": [], "one": [], "two": [], "ten": [], "large": []}
    for _ in range(ROUNDS):
        for _ in range(5):
            rounds["matmul"].append(seconds(lambda: matrix @ matrix))
            rounds["one"] += [seconds(lambda: sparse_flash_mla(**small)) for _ in range(2)]
            rounds["two"].append(seconds(lambda: sparse_flash_mla(**small), threads=2))
        # Timed over equal spans: the best of short runs would dodge noise that a long one cannot.
        rounds["ten"].append(sum(rounds["one"][-10:]) / 10)
        rounds["large"].append(seconds(lambda: sparse_flash_mla(**large)))
    best = {name: min(times) for name, times in rounds.items()}

    rate = 4 * QUERIES * HEADS * KEYS * DEPTH / best["one"] / 1e9
    peer = 2 * MATRIX**3 / best["matmul"] / 1e9
    print(f"one thread: {best['one']:.2f} s, {rate:.0f} GFLOP/s; matmul: {peer:.0f} GFLOP/s")
    speedup, growth = best["one"] / best["two"], best["large"] / best["ten"]
    results = [
        ("rate over float32 matmul's, one thread", rate / peer, ">= 0.5", rate / peer >= 0.5),
        ("rate on two threads over one", speedup, ">= 1.6", speedup >= 1.6),
        ("time for ten times the queries", growth, "<= 11", growth <= 11),
        ("working memory for those, MiB", memory, "< 256", memory < 256),
    ]
    for name, value, target, met in results:
        print(f"{name:40} {value:7.2f}   target {target:7} {'met' if met else 'MISSED'}")
    print(f"load average {os.getloadavg()[0]:.1f}; the two-thread figure needs two idle cores")
    return not all(met for *_, met in results)


if __name__ == "__main__":
    sys.exit(main())
