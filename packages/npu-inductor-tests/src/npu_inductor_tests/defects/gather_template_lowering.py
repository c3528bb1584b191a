"""On an Ascend950, the gather template is chosen for a computed table, which it cannot take.

Fails with: NotImplementedError: Pointwise
"""

import os

os.environ["INDUCTOR_INDIRECT_MEMORY_MODE"] = "simt_template"

import torch


def program(table, index):
    return (table * 2).gather(0, index)


inputs = [torch.randn(37, 24), torch.randint(37, (29, 24))]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
