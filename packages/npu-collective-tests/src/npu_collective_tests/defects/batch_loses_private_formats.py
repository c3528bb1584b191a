"""batch_isend_irecv loses what it receives into a FRACTAL_NZ tensor. This takes two cards.

Fails with: the tensor was lost
"""

import os
import tempfile

import torch
import torch.distributed as dist
import torch_npu

meeting = f"file://{tempfile.mkdtemp()}/store"
rank = 1 if os.fork() else 0
torch.npu.set_device(rank)
torch.npu.config.allow_internal_format = True
dist.init_process_group("hccl", meeting, rank=rank, world_size=2)
dist.barrier()
expert = torch_npu.npu_format_cast(torch.full((32, 32), 0.0 if rank else 7.0).half().npu(), 29)
for work in dist.batch_isend_irecv(
    [dist.P2POp(dist.irecv if rank else dist.isend, expert, 1 - rank)]
):
    work.wait()
has_arrived = (expert.cpu() == 7).all()
dist.destroy_process_group()
assert has_arrived, "the tensor was lost"
