"""Writing a constant to every other column of an odd number gives a kernel with an unknown name.

Fails with: x1 is not defined
"""

import torch


def program(x):
    y = x + 1
    y[:, ::2] = 0
    return y


torch.compile(program)(torch.ones(3, 7).npu())
