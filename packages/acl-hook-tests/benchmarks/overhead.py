"""What tracing adds to a call: the same loop with and without acl-trace, on a toy runtime."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from acl_hook_tests.interposition.toolchain import compile_library

TOY_RUNTIME = Path(__file__).parents[1] / "tests/native/toy_runtime.c"
TARGET_NS = 1000
CALLS = 200_000
ROUNDS = 5
LOOPS = """
#include "interposer.h"
int aclrtRecordEvent(void *, void *), aclrtMalloc(void **, size_t, int), aclrtFree(void *);

EXPORT void record_event(int calls) {
    for (int i = 0; i < calls; i++) aclrtRecordEvent(NULL, NULL);
}

// It keeps 1,000 blocks alive, so that the ledger has something to search.
EXPORT void allocate_and_free(int calls) {
    void *blocks[1000] = {0};
    for (int i = 0; i < calls / 2; i++) {
        aclrtFree(blocks[i % 1000]);
        aclrtMalloc(&blocks[i % 1000], 4096, 0);
    }
}
"""
# A thread's CPU time includes its page faults, and leaves out other jobs on the machine.
PROGRAM = """
import ctypes, sys, time
from concurrent.futures import ThreadPoolExecutor
loop, threads, calls = getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2]), *map(int, sys.argv[3:])
def measure(_):
    start = time.thread_time_ns()
    loop(calls // threads)
    return time.thread_time_ns() - start
print(sum(ThreadPoolExecutor(threads).map(measure, range(threads))) / calls)
"""


def nanoseconds(folder, prefix, loop, threads):
    command = [sys.executable, "-c", PROGRAM, folder / "loops.so", loop, str(threads), str(CALLS)]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(folder)}
    done = subprocess.run([*prefix, *command], env=environment, capture_output=True, check=True)
    assert not prefix or f"calls: {CALLS},".encode() in done.stderr, done.stderr
    return float(done.stdout)


def main(folder):
    compile_library(folder / "libascendcl.so", TOY_RUNTIME.read_text())
    compile_library(folder / "loops.so", LOOPS, f"-L{folder}", "-lascendcl")
    tracer = [sys.executable, "-m", "acl_hook_tests.trace", "--out", os.devnull, "--"]
    worst = 0
    for loop in ("record_event", "allocate_and_free"):
        for threads in (1, 2):
            bare, traced = (
                statistics.median(nanoseconds(folder, prefix, loop, threads) for _ in range(ROUNDS))
                for prefix in ([], tracer)
            )
            print(
                f"{loop:17} threads {threads}: {bare:3.0f} ns bare, {traced - bare:4.0f} ns added"
            )
            worst = max(worst, traced - bare)
    print(f"at most {worst:.0f} ns added; the target is {TARGET_NS}")
    return int(worst > TARGET_NS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
