"""Programs of several processes. Prints what each rank of each saw, and what --check found.

The ranks are forks of this process, which so imports torch only once.
"""

import datetime
import json
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from dataclasses import asdict
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing
import torch_npu  # noqa: F401

from acl_sim.check.findings import Collector

context = torch.multiprocessing.get_context("fork")
SCENARIOS = {}


def scenario(ranks=2, backend="hccl"):
    def register(function):
        SCENARIOS[function.__name__] = function, ranks, backend

    return register


def mine(rank, count=4, dtype=torch.float32):
    return torch.full((count,), rank + 1, dtype=dtype).npu()


def error_of(call):
    try:
        call()
        torch.npu.synchronize()
    except RuntimeError as error:
        return str(error)
    return ""


@scenario(ranks=3)
def sound_collectives(rank, job):
    total = mine(rank, 7)
    dist.all_reduce(total)
    uneven = torch.empty(3 * (rank + 1), device="npu")
    dist.all_to_all_single(uneven, mine(rank, 6), [rank + 1] * 3, [1, 2, 3])
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        dist.all_reduce(total)
    graph.replay()
    graph.replay()
    return total.tolist(), uneven.tolist()


@scenario()
def only_one_rank_reads(rank, job):
    dist.all_reduce(total := mine(rank))
    seen = total.tolist() if rank == 0 else None
    job.barrier.wait(20)
    return seen


@scenario()
def a_slow_rank(rank, job):
    dist.all_reduce(total := mine(rank))
    torch.npu.synchronize()
    time.sleep(3 * rank)
    dist.all_reduce(total)
    return total.tolist()


@scenario(ranks=3)
def ranks_join_at_once(rank, job):
    totals = []
    for _ in range(20):
        group = dist.new_group()
        dist.all_reduce(total := mine(rank), group=group)
        totals.append(total[0].item())
    return totals


@scenario()
def a_refused_reduction(rank, job):
    values = mine(rank, dtype=torch.bfloat16)
    return error_of(lambda: dist.all_reduce(values, dist.ReduceOp.PRODUCT))


@scenario()
def a_forgotten_wait(rank, job):
    work = dist.all_reduce(total := mine(rank), async_op=True)
    early = total * 2
    work.wait()
    return len(early)


@scenario()
def a_buffer_changed_under_a_send(rank, job):
    values = mine(rank)
    work = dist.irecv(values, 0) if rank else dist.isend(values, 1)
    if rank == 0:
        values.zero_()
    work.wait()


@scenario()
def sizes_differ(rank, job):
    return error_of(lambda: dist.all_reduce(mine(rank, 4 + rank)))


@scenario()
def orders_differ(rank, job):
    calls = [dist.all_reduce, lambda values: dist.broadcast(values, 0)]
    return error_of(lambda: calls[rank](mine(rank)))


@scenario()
def both_send_first(rank, job):
    def exchange():
        dist.send(mine(rank), 1 - rank)
        dist.recv(mine(rank), 1 - rank)

    return error_of(exchange)


@scenario(ranks=3)
def a_rank_is_killed(rank, job):
    dist.all_reduce(total := mine(rank))
    torch.npu.synchronize()
    job.barrier.wait(60)
    if rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return error_of(lambda: dist.all_reduce(total))


@scenario(backend=None)
def memory_is_shared(rank, job):
    torch.npu.set_device(0)
    torch.empty(1, device="npu")
    job.barrier.wait(60)
    before = torch.npu.mem_get_info()[0]
    job.barrier.wait(60)
    held = torch.empty(2**30 - 512, dtype=torch.uint8, device="npu") if rank else None
    job.barrier.wait(60)
    taken = before - torch.npu.mem_get_info()[0]
    job.barrier.wait(60)
    return taken >> 20, held is not None


def pass_a_tensor(rank, job):
    if rank == 0:
        shared, done = torch.arange(4.0).npu(), torch.npu.Event(interprocess=True)
        job.queue.put(shared)
        job.barrier.wait(60)
        shared.mul_(2)  # nothing in this process waits for it
        done.record()
        job.queue.put(done.ipc_handle())
        job.barrier.wait(60)
        return shared.tolist()
    torch.npu.set_device(0)
    shared = job.queue.get(timeout=60)
    job.barrier.wait(60)
    torch.npu.Event.from_ipc_handle(0, job.queue.get(timeout=60)).wait()
    seen = shared.add_(1).tolist()
    del shared
    job.barrier.wait(60)
    return seen


@scenario(backend=None)
def a_tensor_and_an_event_are_passed(rank, job):
    return pass_a_tensor(rank, job)


@scenario(backend=None)
def an_expandable_tensor_is_passed(rank, job):
    torch.npu.memory._set_allocator_settings("expandable_segments:True")
    return pass_a_tensor(rank, job)


class Job:
    def __init__(self, ranks, folder):
        self.ranks, self.folder = ranks, Path(folder)
        self.barrier, self.queue = context.Barrier(ranks), context.Queue()

    def run_rank(self, rank, function, backend):
        try:
            torch.npu.set_device(rank)
            if backend:
                store, limit = f"file://{self.folder}/store", datetime.timedelta(seconds=120)
                dist.init_process_group(backend, store, limit, self.ranks, rank)
            result = function(rank, self)
            error_of(lambda: None)
        except Exception:
            result = traceback.format_exc()
        (self.folder / str(rank)).write_text(json.dumps(result))
        os._exit(0)

    def result_of(self, rank):
        path = self.folder / str(rank)
        return json.loads(path.read_text()) if path.exists() else "ended"


collector = Collector()
os.environ.update(collector.environment, HCCL_ASYNC_ERROR_HANDLING="0")
outcome = {}
for name, (function, ranks, backend) in SCENARIOS.items():
    with tempfile.TemporaryDirectory() as folder:
        job = Job(ranks, folder)
        for rank in range(ranks):
            context.Process(target=job.run_rank, args=(rank, function, backend)).start()
        for process in multiprocessing.active_children():
            process.join(120)
            process.kill()
        findings = list(map(asdict, collector.take()))
        outcome[name] = {"ranks": list(map(job.result_of, range(ranks))), "findings": findings}
print("\n" + json.dumps(outcome))
