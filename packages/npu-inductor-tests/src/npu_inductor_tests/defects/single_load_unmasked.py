"""An assignment of an empty slice loads element -1 of the input, with no mask.

The input is the first of its segment, so that element is outside it. Where a card lets the read
pass, TORCH_LOGS=output_code shows it.

Fails with: 507035
"""

import torch


def program(x):
    y = x[:1] + 1
    y[1:] = y[:-1].clone()
    return y


torch.compile(program)(torch.ones(16).npu())
torch.npu.synchronize()
