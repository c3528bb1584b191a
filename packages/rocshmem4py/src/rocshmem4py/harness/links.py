"""Checking and timing the link of every ordered pair of PEs, with the stream forms of the calls.

Those run on the GPU, and every backend has them. Each is one workgroup and cannot fill a link, so
bandwidth comes from a kernel. A step covers the pairs whose ranks are `shift` apart, so a large job
takes many short steps.
"""

import statistics
import time

import numpy as np
from numpy.typing import NDArray

import rocshmem4py as shmem

from . import hip
from .kernels import context_handles, launch
from .pe import PE

WINDOW = 64
"""OSU's bandwidth and message-rate tests issue this many puts before they wait."""

_WINDOW_BYTES = 64 << 20
_PATTERN_BYTES = (1 << 20) + 7
# In a larger job, one in this many PEs sends at a time.
_MOST_TURNS = 16
_SAMPLE_SECONDS = 0.005
_FEWEST_SAMPLES = 3
# As in AMD's own runs, each with as many threads as the GPU allows.
_GROUPS = 32
_MOST_REPEATS = 1024


def _pattern(pe: PE, nbytes: int, rank: int) -> NDArray[np.uint8]:
    """Every byte differs between neighbouring ranks. Rank -1 is what a dest starts as."""
    block = pe.data(0, min(nbytes, _PATTERN_BYTES)) + np.uint8(rank % 255 + 1 if rank >= 0 else 0)
    return np.resize(block, nbytes)


def check_links(pe: PE, direction: str, nbytes: int, shift: int) -> str:
    """What is wrong with the data that came to this PE, if anything. It reads its own memory."""
    source = pe.share(_pattern(pe, nbytes, pe.rank))
    dest = pe.share(_pattern(pe, nbytes, -1))
    sender, receiver = (pe.rank - shift) % pe.size, (pe.rank + shift) % pe.size
    if direction == "put":
        shmem.rocshmem_putmem_on_stream(dest.address, source.address, nbytes, receiver, 0)
    else:
        shmem.rocshmem_getmem_on_stream(dest.address, source.address, nbytes, sender, 0)
    pe.settle()
    wrong = dest.read() != _pattern(pe, nbytes, sender)
    if not wrong.any():
        return ""
    return f"{np.count_nonzero(wrong)} of {nbytes} bytes are wrong, the first at {wrong.argmax()}"


def time_links(pe: PE, nbytes: int, window: int, shift: int) -> float:
    """The microseconds for each put, when `window` are issued and then completed. A median."""
    source, dest = pe.allocate(nbytes), pe.allocate(nbytes)
    receiver = (pe.rank + shift) % pe.size
    window = max(1, min(window, _WINDOW_BYTES // nbytes))

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(window):
            shmem.rocshmem_putmem_on_stream(dest.address, source.address, nbytes, receiver, 0)
        shmem.hip_device_synchronize()
        shmem.rocshmem_quiet()
        return (time.perf_counter() - start) / window

    samples: list[float] = []
    for turn in range(min(pe.size, _MOST_TURNS)):
        pe.barrier()
        if pe.rank % _MOST_TURNS != turn:
            continue
        sample()  # a warm-up
        end = time.monotonic() + _SAMPLE_SECONDS * pe.effort
        while len(samples) < _FEWEST_SAMPLES or time.monotonic() < end:
            samples.append(sample())
    pe.barrier()
    return round(statistics.median(samples) * 1e6, 3)


def measure_bandwidth(pe: PE, nbytes: int, shift: int) -> float:
    """Bytes a second, from many workgroups. The best of a few launches."""
    source, dest = pe.allocate(nbytes), pe.allocate(nbytes)
    receiver = (pe.rank + shift) % pe.size
    contexts = (context_handles(pe, _GROUPS), pe.allocate(_GROUPS, "int32"))
    threads = hip.gpu_properties().most_threads

    def seconds(repeats: int) -> float:
        start = time.perf_counter()
        puts = (dest, source, nbytes // _GROUPS, repeats, receiver)
        launch("put_slices", *puts, *contexts, groups=_GROUPS, threads=threads)
        return time.perf_counter() - start

    best = 0.0
    for turn in range(min(pe.size, _MOST_TURNS)):
        pe.barrier()
        if pe.rank % _MOST_TURNS != turn:
            continue
        seconds(1)  # a warm-up
        repeats = 1
        # Until the launch itself is a small part of the time.
        while (first := seconds(repeats)) < _SAMPLE_SECONDS and repeats < _MOST_REPEATS:
            repeats *= 4
        others = (seconds(repeats) for _ in range(_FEWEST_SAMPLES * pe.effort - 1))
        best = nbytes * repeats / min(first, *others)
    pe.barrier()
    return round(best)


def pci_address(pe: PE) -> str:
    return str(hip.describe_gpu()["pci"])
