"""An out-of-place index_put is written into its input, which is then overwritten.

Fails with: Tensor-likes are not
"""

import torch


def program(table, rows, source):
    result = table.index_put((rows,), source)
    table.zero_()
    return result


inputs = [torch.ones(5, 8), torch.tensor([3, 1]), torch.full((2, 8), 4.0)]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
