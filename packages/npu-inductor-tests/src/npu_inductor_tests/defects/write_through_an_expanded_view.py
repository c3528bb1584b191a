"""An out-of-place index_put is written into an expanded view, and so into every row.

Fails with: Tensor-likes are not
"""

import torch


def program(table, rows, source):
    return table.index_select(0, rows[:1]).expand(5, 8).index_put((rows,), source)


inputs = [torch.ones(5, 8), torch.tensor([3, 1]), torch.full((2, 8), 4.0)]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
