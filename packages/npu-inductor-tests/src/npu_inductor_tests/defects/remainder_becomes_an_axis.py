"""A constant that is written to every other column of an odd number goes to the wrong columns.

Fails with: the wrong columns are zero
Fails with: Cannot broadcast
"""

import torch


def program(x):
    y = x + 1
    y[:, ::2] = 0
    return y


x = torch.ones(3, 7)
result = torch.compile(program)(x.npu()).cpu()
assert result.equal(program(x)), f"the wrong columns are zero: {result}"
