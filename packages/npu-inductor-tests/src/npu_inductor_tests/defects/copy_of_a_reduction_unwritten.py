"""The kernel of a long sum has no store for a clone of its result.

Fails with: the clone holds
"""

import torch


def program(x):
    sums = x.sum(1)
    return sums, sums.clone()


sums, clone = torch.compile(program)(torch.ones(4, 5000).npu())
assert clone.equal(sums), f"the clone holds {clone}, and not {sums}"
