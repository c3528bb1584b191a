"""Eager index_put returns a contiguous tensor, where Inductor asserts its table's strides.

Fails with: Error in op: torch.ops.aten.index_put
"""

import torch


def program(table, rows, source):
    return table.index_put((rows,), source)


inputs = [torch.randn(8, 5).t(), torch.tensor([3, 1]), torch.ones(2, 8)]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
