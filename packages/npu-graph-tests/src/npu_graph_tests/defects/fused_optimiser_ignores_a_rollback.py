"""NpuFusedAdamW ignores load_state_dict once it has made a step.

Fails with: Tensor-likes are not
"""

import copy

import torch
from torch_npu.optim import NpuFusedAdamW


def train(kind, device):
    weight = torch.ones(4, device=device, requires_grad=True)
    weight.grad = torch.ones_like(weight)
    optimiser = kind([weight], lr=0.1)
    optimiser.step()
    saved = copy.deepcopy(optimiser.state_dict())
    for slope in (100.0, -1.0):
        optimiser.load_state_dict(copy.deepcopy(saved))
        weight.grad.fill_(slope)
        optimiser.step()
    return weight.detach().cpu()


torch.testing.assert_close(train(NpuFusedAdamW, "npu"), train(torch.optim.AdamW, "cpu"))
