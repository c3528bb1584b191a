"""After an index_put_, reversing the table in place reads rows that were already overwritten.

Fails with: Tensor-likes are not
"""

import os

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # torch_npu changes the CPU's lowerings too

import torch


def program(table, rows, source):
    table.index_put_((rows,), source)
    return table.copy_(table.flip(0))


table, rows, source = torch.arange(36.0).view(6, 6), torch.tensor([3, 1]), torch.ones(2, 6)
actual = torch.compile(program)(table.clone(), rows, source)
torch.testing.assert_close(actual, program(table, rows, source))
