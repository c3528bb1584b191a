"""Two ranks' all-reduce on simulated HCCL, against gloo on CPU tensors in the same processes."""

import os
import subprocess
import sys
import tempfile
import time

import acl_sim

# By size: the calls in one round, and the least speed, as a multiple of gloo's.
TARGETS = {"4 KiB": (4 * 2**10, 200, 2.0), "64 MiB": (64 * 2**20, 2, 1.0)}
ROUNDS = 10


def run_rank(rank: int, store: str) -> int:
    import torch
    import torch.distributed as dist
    import torch_npu

    torch_npu.npu.set_device(rank)
    dist.init_process_group("hccl", f"file://{store}", rank=rank, world_size=2)
    gloo = dist.new_group(backend="gloo")

    def seconds_a_call(tensor: torch.Tensor, calls: int) -> float:
        """Each call is waited for, so this is latency. Leaving it queued would flatter HCCL."""
        dist.barrier(gloo)
        start = time.perf_counter()
        for _ in range(calls):
            if tensor.is_cpu:
                dist.all_reduce(tensor, group=gloo)
            else:
                dist.all_reduce(tensor)
                torch_npu.npu.current_stream().synchronize()
        return (time.perf_counter() - start) / calls

    has_missed = False
    for name, (size, calls, target) in TARGETS.items():
        tensors = [torch.zeros(size // 4, device=device) for device in ("cpu", "npu")]
        rounds = [[seconds_a_call(each, calls) for each in tensors] for _ in range(ROUNDS)]
        on_gloo, on_hccl = map(min, zip(*rounds, strict=True))
        speed = on_gloo / on_hccl
        if rank == 0:
            has_missed |= speed < target
            print(
                f"all-reduce of {name}: {on_hccl * 1e6:.0f} us, gloo {on_gloo * 1e6:.0f} us, "
                f"speed {speed:.2f}, at least {target} {'' if speed >= target else 'MISSED'}"
            )
    dist.destroy_process_group()
    return int(has_missed)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(run_rank(int(sys.argv[1]), sys.argv[2]))
    variables = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment = acl_sim.activate(variables, {"cards": "2", "check": "0"})
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            subprocess.Popen([sys.executable, __file__, rank, f"{folder}/store"], env=environment)
            for rank in ("0", "1")
        ]
        sys.exit(max(abs(rank.wait()) for rank in ranks))
