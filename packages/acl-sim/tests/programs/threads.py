"""Eight threads allocate, launch and synchronise at once, on two cards."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
import torch_npu  # noqa: F401

THREADS = 8
ROUNDS = 150
together = threading.Barrier(THREADS)


def work(number):
    torch.npu.set_device(number % 2)
    stream, helper = torch.npu.Stream(), torch.npu.Stream()
    waits = [stream.synchronize, torch.npu.synchronize, torch.npu.empty_cache, stream.query]
    together.wait()
    with torch.npu.stream(stream):
        total = torch.zeros(1, device="npu")
        for round_ in range(ROUNDS):
            x = torch.ones(1 + 997 * round_).pin_memory().to("npu", non_blocking=True)
            helper.wait_stream(stream)
            with torch.npu.stream(helper):
                total += x[-1] * number
            x.record_stream(helper)
            stream.wait_stream(helper)
            waits[(round_ + number) % len(waits)]()
        return total.item()


sys.setswitchinterval(1e-4)
torch.npu.init()
with ThreadPoolExecutor(THREADS) as pool:
    print(list(pool.map(work, range(THREADS))))
