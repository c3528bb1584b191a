"""One launch of the benchmark, on both ranks. Rank 0 prints seconds per call, as JSON."""

import ctypes
import json
import mmap
import os
import statistics
import timeit

import mpi4py
import numpy as np

import rocshmem4py

# mpi4py is fastest without MPI's locks, which only our mpi transport needs.
mpi4py.rc.thread_level = "multiple" if rocshmem4py.transport() == "mpi" else "single"

from mpi4py import MPI  # noqa: E402

MIB = 1 << 20
LARGEST = 64 * MIB
ROUNDS = 21

# name: calls in a batch, our statement, the peer's
RACES = {
    "fetch_add": (2000, "fetch_add(heap, 1, 1)", "fetch_and_op(one, old, 1); flush(1)"),
    "compare_swap": (
        2000,
        "compare_swap(heap, 0, 1, 1)",
        "compare_and_swap(one, zero, old, 1); flush(1)",
    ),
    "8 B put, quiet": (2000, "putmem(heap, source, 8, 1); quiet()", "put(one, 1); flush(1)"),
    "barrier": (1000, "barrier_all()", "barrier()"),
    "1 MiB put": (20, "putmem(heap, source, MIB, 1); quiet()", "memcpy(private, source, MIB)"),
    "64 MiB put": (
        1,
        "putmem(heap, source, LARGEST, 1); quiet()",
        "memcpy(private, source, LARGEST)",
    ),
    "fetch_add, on an array": (
        2000,
        "fetch_add(array, 1, 1)",
        "fetch_and_op(one, old, 1); flush(1)",
    ),
    "1 MiB reduce": (10, "reduce(sums, terms)", "allreduce(private_terms, private_sums)"),
}
COLLECTIVES = ("barrier", "1 MiB reduce")


def race(world, names, calls, statements, on_both):
    """The median of alternating batches, so that both sides meet the same noise."""
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    samples = [[] for _ in timers]
    for _ in range(ROUNDS):
        for timer, seconds in zip(timers, samples, strict=True):
            world.Barrier()
            if on_both or world.rank == 0:
                timer.timeit(calls // 10 + 1)
                seconds.append(timer.timeit(calls) / calls)
    world.Barrier()
    return [statistics.median(seconds or [0]) for seconds in samples]


def main():
    world = MPI.COMM_WORLD
    cores = sorted(os.sched_getaffinity(0))
    window = MPI.Win.Allocate(4096, comm=world)
    window.Lock_all(MPI.MODE_NOCHECK)
    # Aligned and paged like the heap. NumPy's own arrays are neither, and copy at another speed.
    source, private = np.frombuffer(mmap.mmap(-1, 2 * LARGEST), np.uint8).reshape(2, LARGEST)
    source[:] = 1
    memcpy = ctypes.CDLL(None).memcpy
    memcpy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    with rocshmem4py.job(), rocshmem4py.SymmetricBuffer(LARGEST) as buffer:
        os.sched_setaffinity(0, {cores[world.rank * len(cores) // 2]})
        terms, sums = buffer.numpy()[MIB : 3 * MIB].view("float32").reshape(2, -1)
        terms[:] = source[:MIB].view("float32")
        names = {
            "MIB": MIB,
            "LARGEST": LARGEST,
            "heap": buffer.ptr,
            "array": buffer.numpy("int64")[:1],
            "source": source.ctypes.data,
            "private": private.ctypes.data,
            "fetch_add": rocshmem4py.rocshmem_long_atomic_fetch_add,
            "compare_swap": rocshmem4py.rocshmem_long_atomic_compare_swap,
            "putmem": rocshmem4py.rocshmem_putmem,
            "quiet": rocshmem4py.rocshmem_quiet,
            "barrier_all": rocshmem4py.rocshmem_barrier_all,
            "one": [np.ones(1, np.int64), MPI.INT64_T],
            "zero": [np.zeros(1, np.int64), MPI.INT64_T],
            "old": [np.zeros(1, np.int64), MPI.INT64_T],
            "fetch_and_op": window.Fetch_and_op,
            "compare_and_swap": window.Compare_and_swap,
            "put": window.Put,
            "flush": window.Flush,
            "barrier": world.Barrier,
            "memcpy": memcpy,
            "reduce": rocshmem4py.reduce,
            "terms": terms,
            "sums": sums,
            "allreduce": world.Allreduce,
            "private_terms": source[:MIB].view("float32"),
            "private_sums": private[:MIB].view("float32"),
        }
        results = {
            name: race(world, names, calls, statements, on_both=name in COLLECTIVES)
            for name, (calls, *statements) in RACES.items()
        }
    window.Unlock_all()
    window.Free()
    if world.rank == 0:
        print(json.dumps({"library": MPI.get_vendor(), "seconds": results}))


main()
