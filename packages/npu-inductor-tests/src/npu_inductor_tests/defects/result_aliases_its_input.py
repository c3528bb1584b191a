"""A result that is also copied into an input comes back as that input.

Fails with: the result is the input
"""

import torch


def program(table, rows, source):
    result = table.index_put((rows,), source)
    table.copy_(result)
    return result


table = torch.ones(5, 8).npu()
result = torch.compile(program)(table, torch.tensor([3, 1]).npu(), torch.zeros(2, 8).npu())
assert result.data_ptr() != table.data_ptr(), "the result is the input"
