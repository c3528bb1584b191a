"""In training, a slice_scatter that covers its table returns its source, and not a copy.

Fails with: the result is the source
"""

import torch


def program(table, source):
    return table.slice_scatter(source, 0, 0, 5)


source = torch.ones(5, 8).npu().requires_grad_()
result = torch.compile(program)(torch.zeros(5, 8).npu(), source)
assert result.data_ptr() != source.data_ptr(), "the result is the source"
