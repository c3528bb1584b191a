"""NpuFusedAdamW keeps its first gradient once that is set to None, as model.zero_grad() does.

Fails with: Tensor-likes are not
"""

import torch
from torch_npu.optim import NpuFusedAdamW


def train(kind, device):
    weight = torch.ones(4, device=device, requires_grad=True)
    optimiser = kind([weight], lr=0.1)
    for slope in (1.0, -3.0):
        (weight * slope).sum().backward()
        optimiser.step()
        weight.grad = None
    return weight.detach().cpu()


torch.testing.assert_close(train(NpuFusedAdamW, "npu"), train(torch.optim.AdamW, "cpu"))
