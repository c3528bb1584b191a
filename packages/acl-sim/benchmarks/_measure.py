"""One process of overhead.py, under the simulator. Prints its figures as JSON."""

import copy
import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch_npu  # noqa: F401


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    torch.npu.synchronize()
    return time.perf_counter() - start


def times_of_each(rounds: int, *works: Callable[[], object]) -> list[tuple[float, ...]]:
    """They take turns, so that a busy moment does not fall on one alone."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return list(zip(*times, strict=True))


def additions(device: str, count: int) -> Callable[[], None]:
    x = torch.ones(4, device=device)

    def add() -> None:
        for _ in range(count):
            x + x

    return add


def doing_nothing(work: Callable[[], None]) -> Callable[[], None]:
    """The library of overhead.py then returns from each aclnnAdd at once."""
    switch = ctypes.c_int.in_dll(ctypes.CDLL(os.environ["ADD_SWITCH"]), "does_nothing")

    def emptied() -> None:
        switch.value = 1
        work()
        torch.npu.synchronize()
        switch.value = 0

    return emptied


def resident_mib() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


@torch.no_grad()
def main() -> None:
    on_npu = additions("npu", 1_000)
    times = times_of_each(300, additions("cpu", 1_000), on_npu, doing_nothing(on_npu))
    cpu, card, empty = (min(each) / 1_000 for each in times)
    tiny = {"tiny": [cpu, card], "empty": empty}
    if "--tiny" in sys.argv:
        print(json.dumps(tiny))
        return
    ten_short = [additions("npu", 20_000)] * 10
    *few, many = map(sum, times_of_each(8, *ten_short, additions("npu", 200_000)))
    before = resident_mib()
    additions("npu", 1_000_000)()
    growth = resident_mib() - before

    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config()).eval()
    on_card = copy.deepcopy(model).npu()
    tokens = torch.randint(50_000, (1, 128))
    gpt2 = list(map(min, times_of_each(8, lambda: model(tokens), lambda: on_card(tokens.npu()))))
    figures = {**tiny, "gpt2": gpt2}
    print(json.dumps({**figures, "scaling": many / (sum(few) / 10), "growth": growth}))


main()
