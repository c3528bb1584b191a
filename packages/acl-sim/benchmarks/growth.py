"""How the cost grows with the number of streams and of graphs, with and without checking."""

import ctypes
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import acl_sim

ROUNDS = {"streams": 60, "graphs": 15}  # a round of streams takes only 70 ms
MOST_GROWTH = 12


def chain_of_streams(count: int) -> None:
    """Each waits for the one before. They are CANN's own, since torch has only 32."""
    runtime = ctypes.CDLL("libascendcl.so")
    event, block, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(16)
    streams = [ctypes.c_void_p() for _ in range(count)]
    statuses = {runtime.aclrtCreateStream(ctypes.byref(stream)) for stream in streams}
    statuses.add(runtime.aclrtCreateEventExWithFlag(ctypes.byref(event), 1))
    statuses.add(runtime.aclrtMalloc(ctypes.byref(block), size, 0))
    for stream in 10 * streams:
        statuses.add(runtime.aclrtStreamWaitEvent(stream, event))
        statuses.add(runtime.aclrtMemsetAsync(block, size, 1, size, stream))
        statuses.add(runtime.aclrtRecordEvent(event, stream))
    statuses.add(runtime.aclrtSynchronizeDevice())
    statuses.update(map(runtime.aclrtDestroyStream, streams))
    assert statuses == {0}, statuses


def live_graphs(count: int) -> None:
    """torch keeps 40 KiB of host memory for each graph's pool, whose page faults are noisy."""
    import torch
    import torch_npu

    graphs = [torch_npu.npu.NPUGraph() for _ in range(count)]
    with torch_npu.npu.stream(torch_npu.npu.Stream()):
        total = torch.zeros(4, device="npu")
        for graph in graphs:
            graph.capture_begin()
            total += 1
            graph.capture_end()
        for graph in graphs:
            graph.replay()
        assert total[0].item() == count


def cpu_seconds(work: Callable[[int], None], count: int, repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work(count)
    return (time.process_time() - start) / repeats


def measure(mode: str) -> int:
    import torch_npu

    torch_npu.npu.set_device(0)
    missed = False
    for name, work, count in (("streams", chain_of_streams, 150), ("graphs", live_graphs, 300)):
        # Spans of like length, each against its neighbour, since a host's speed drifts.
        rounds = [
            (cpu_seconds(work, count, 10), cpu_seconds(work, 10 * count, 1))
            for _ in range(ROUNDS[name])
        ]
        growth = statistics.median(many / few for few, many in rounds)
        verdict = "" if growth <= MOST_GROWTH else "MISSED"
        print(f"ten times the {name}, {mode}: {growth:.1f}, at most {MOST_GROWTH} {verdict}")
        missed |= growth > MOST_GROWTH
    return int(missed)


if __name__ == "__main__":
    if acl_sim.is_active(os.environ):
        sys.exit(measure(sys.argv[1]))
    simulator = [sys.executable, "-m", "acl_sim", "run"]
    statuses = [
        subprocess.call([*simulator, mode, "--", sys.executable, __file__, mode])
        for mode in ("--check", "--no-check")
    ]
    sys.exit(max(statuses))
