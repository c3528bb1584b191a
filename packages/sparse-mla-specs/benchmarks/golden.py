"""The golden on CSA prefill: its rate beside float32 matmul, its scaling, and its memory."""

import os
import re
import sys
import time
from collections import defaultdict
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


def products_alone() -> None:
    """The golden's two products for each query, on operands that are ready and in the cache."""
    q, keys = torch.randn(HEADS, DEPTH), torch.randn(KEYS, DEPTH)
    scores, out = torch.empty(HEADS, KEYS), torch.empty(HEADS, DEPTH)
    for _ in range(QUERIES):
        torch.mm(q, keys.T, out=scores)
        torch.mm(scores, keys, out=out)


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
    rounds: dict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        for _ in range(5):
            rounds["matmul"].append(seconds(lambda: matrix @ matrix))
            rounds["products"].append(seconds(products_alone))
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
    of_matmul, of_products = rate / peer, best["products"] / best["one"]
    is_fast = of_matmul >= 0.7 or of_products >= 0.8
    results = [
        ("rate over float32 matmul's, one thread", of_matmul, ">= 0.7", is_fast),
        ("or over that of its two products alone", of_products, ">= 0.8", is_fast),
        ("rate on two threads over one", speedup, ">= 1.6", speedup >= 1.6),
        ("time for ten times the queries", growth, "<= 11", growth <= 11),
        ("working memory for those, MiB", memory, "< 256", memory < 256),
    ]
    for name, value, target, met in results:
        print(f"{name:40} {value:7.2f}   target {target:7} {'met' if met else 'MISSED'}")
    print(f"load average {os.getloadavg()[0]:.1f}; the two-thread figure needs two idle cores")
    return 0 if all(met for *_, met in results) else 1


if __name__ == "__main__":
    sys.exit(main())
