"""An index_put is made in place, though its values are its own table.

Fails with: Tensor-likes are not
Fails with: refer to a single memory location
"""

import torch


def program(table, rows):
    doubled = table * 2
    return doubled.index_put((rows,), doubled)


inputs = [torch.arange(40.0).view(5, 8), torch.tensor([1, 2, 3, 4, 0])]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
