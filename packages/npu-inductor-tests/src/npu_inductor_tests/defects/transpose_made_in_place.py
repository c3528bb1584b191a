"""Copying a matrix's transpose into it becomes one kernel, which reads what it has overwritten.

Fails with: the matrix is not transposed
"""

import torch


def program(x):
    x.copy_(x.t().clone())


before = torch.arange(512.0 * 512).view(512, 512)
x = before.npu()
torch.compile(program)(x)
assert x.cpu().equal(before.t()), "the matrix is not transposed"
