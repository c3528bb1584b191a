"""The program that hooks are preloaded into. Each step uses one part of torch_npu.

Steps check their own values against the CPU's. The command line is that of steps.py.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import importlib
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from acl_hook_tests.harness.plan import BIG, LATE_LIBRARY, SIZES, TENSOR
from acl_hook_tests.harness.steps import Facts, run_steps

if late := os.environ.get(LATE_LIBRARY):
    ctypes.CDLL(late, ctypes.RTLD_GLOBAL)

import torch

importlib.import_module("torch_npu")
npu: Any = torch.get_device_module("npu")
torch.set_num_threads(1)

STEPS: dict[str, Callable[[torch.device], Facts | None]] = {}


def step(function: Callable[[torch.device], Facts | None]) -> Callable[..., Facts | None]:
    STEPS[function.__name__] = function
    return function


@functools.cache
def _values(offset: int = 0) -> torch.Tensor:
    """Small whole numbers, on which every device computes exactly."""
    return ((torch.arange(TENSOR // 4) + offset) % 1021).float()


def _check(found: torch.Tensor, expected: torch.Tensor, what: str) -> None:
    if wrong := int((found.cpu() != expected).sum()):
        raise ValueError(f"{what}: {wrong} of {expected.numel()} values differ from the CPU's")


def _empty(size: int, device: torch.device) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device=device)


def _release() -> None:
    gc.collect()
    npu.synchronize()
    npu.empty_cache()


@step
def start(device: torch.device) -> Facts:
    npu.set_device(device)
    npu.current_stream().synchronize()
    gc.freeze()  # so that collecting skips all of torch
    lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    return {"mapped": sorted({line[line.index("/") :] for line in lines if "/" in line})}


@step
def allocate(device: torch.device) -> Facts:
    """Only allocations, so that no operator's workspace blurs the figures."""
    tensors: list[torch.Tensor] = []
    moments = []

    def note() -> None:
        held = [[each.data_ptr(), each.numel()] for each in tensors]
        reserved = npu.memory_reserved()
        moments.append({"time": time.monotonic_ns(), "reserved": reserved, "tensors": held})

    note()
    for size in SIZES:
        tensors.append(_empty(size, device))
        note()
    npu.mem_get_info()
    while tensors:
        del tensors[len(tensors) // 2]
        npu.empty_cache()
        note()
    return {"moments": moments}


@step
def copy(device: torch.device) -> None:
    first, second = _values().to(device), _values(1).to(device)
    _check(first, _values(), "a copy to the card and back")
    _check(first * 3 + second, _values() * 3 + _values(1), "arithmetic")


@step
def pin(device: torch.device) -> Facts:
    source, target = _values(2).pin_memory(), torch.zeros(TENSOR // 4).pin_memory()
    target.copy_(source.to(device, non_blocking=True), non_blocking=True)
    npu.synchronize()
    _check(target, _values(2), "asynchronous copies")
    del source, target
    npu.synchronize()  # freeing records an event, and the cache keeps the memory until it passes
    can_free = hasattr(npu, "host_empty_cache")
    if can_free:
        npu.host_empty_cache()
    return {"can_free": can_free}


@step
def streams(device: torch.device) -> None:
    side, done = npu.Stream(), npu.Event()
    values = _values(3).to(device)
    side.wait_stream(npu.current_stream())
    with npu.stream(side):
        values.mul_(2)
        done.record()
    npu.current_stream().wait_event(done)
    values.add_(1)
    _check(values, _values(3) * 2 + 1, "work on two streams")
    done.synchronize()
    side.synchronize()
    if not done.query():
        raise ValueError("an event is not complete after it was waited for")


@step
def graph(device: torch.device) -> None:
    values, total = _values(4).to(device), torch.zeros(TENSOR // 4).to(device)
    captured = npu.NPUGraph()
    with npu.graph(captured):
        total.add_(values)
    for _ in range(3):
        captured.replay()
    _check(total, _values(4) * 3, "three replays of a graph")
    captured.reset()


@step
def oversize(device: torch.device) -> Facts:
    """Under a hook that refuses a big tensor."""
    try:
        _empty(BIG, device)
    except RuntimeError as error:
        return {"raised": type(error).__name__, "message": str(error)}
    return {"raised": "", "message": ""}


@step
def exhaust(device: torch.device) -> Facts | None:
    """Under a hook whose limit has room for one big tensor, and not for two."""
    held = _empty(BIG, device)
    facts = oversize(device)
    del held
    _release()
    _empty(BIG, device)
    copy(device)
    return facts


def _first_use(device: torch.device) -> Facts:
    """The allocation comes before any call that would give this thread a context."""
    tensor = torch.empty(TENSOR // 4, device=device)
    _check(tensor.copy_(_values(5)), _values(5), "a first tensor")
    return {"process": os.getpid(), "thread": threading.get_native_id(), "at": tensor.data_ptr()}


@step
def thread(device: torch.device) -> Facts:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_first_use, device).result()


@step
def spawn(device: torch.device) -> Facts:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_first_use, device).result()


@step
def neighbour(device: torch.device) -> Facts:
    """How much less is free on another card, while this one holds a big tensor."""
    if npu.device_count() < 2:
        return {"drops": []}
    other = (device.index + 1) % npu.device_count()
    drops = []
    for _ in range(3):  # other jobs may be using that card
        before = npu.mem_get_info(other)[0]
        held = _empty(BIG, device)
        drops.append(before - npu.mem_get_info(other)[0])
        del held
        _release()
    return {"drops": drops}


def main(report: str, card: str, seconds: str, *names: str) -> None:
    device = torch.device("npu", int(card))

    def run_step(name: str) -> Facts | None:
        facts = STEPS[name](device)
        _release()
        return facts

    run_steps(run_step, report, float(seconds), names)


if __name__ == "__main__":
    main(*sys.argv[1:])
