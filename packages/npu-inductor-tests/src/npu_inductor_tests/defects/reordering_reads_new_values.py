"""After an index_put_, an assignment to a slice reads elements that it has already overwritten.

Fails with: Tensor-likes are not
"""

import torch


def program(table, rows, source):
    table.index_put_((rows,), source)
    table[1:] = table[1:] + table[:-1]
    return table


inputs = [torch.arange(40.0).view(5, 8), torch.tensor([3, 1]), torch.ones(2, 8)]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
