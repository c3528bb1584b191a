"""Two clones of one value come back as the same tensor.

Fails with: the two clones are one tensor
"""

import torch


def program(x):
    y = x + 1
    return y.clone(), y.clone()


first, second = torch.compile(program)(torch.ones(8).npu())
assert first.data_ptr() != second.data_ptr(), "the two clones are one tensor"
