"""With lazy reclaim and over 512 blocks that wait for events, the allocator corrupts itself.

Fails with: killed by signal
"""

import os

os.environ["PYTORCH_NPU_ALLOC_CONF"] = "multi_stream_lazy_reclaim:True"

import torch

side = torch.npu.Stream()
for _ in range(3):
    lent = [torch.empty(100, device="npu") for _ in range(700)]
    while lent:
        lent.pop().record_stream(side)
    torch.npu.synchronize()
    fresh = [torch.full((100,), 1.0, device="npu") for _ in range(20)]
torch.npu.empty_cache()
