"""On an Ascend950, a sum of 33 gathered values also adds its padding lanes.

Fails with: Tensor-likes are not
"""

import torch


def program(table, index):
    return (table.index_select(0, index) + 1).sum(-1)


inputs = [torch.ones(9, 33), torch.tensor([8, 0, 3, 3, 5, 1])]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
