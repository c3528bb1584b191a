"""A read of a scatter_reduce's result is fused into a kernel that runs before the scatter.

Fails with: the difference is from before the scatter
"""

import os

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # torch_npu changes the CPU's lowerings too

import torch


def program(x, table, index):
    rolled = x.roll(1, 1)
    written = rolled.index_copy(1, index, table[:, :4])
    largest = table.scatter_reduce(1, index.expand(6, 4), x[:, :4], "amax")
    return rolled, written, largest - rolled


inputs = torch.ones(6, 33), torch.zeros(6, 33), torch.tensor([2, 5, 1, 0])
result = torch.compile(program)(*inputs)[2]
assert result.equal(program(*inputs)[2]), "the difference is from before the scatter"
