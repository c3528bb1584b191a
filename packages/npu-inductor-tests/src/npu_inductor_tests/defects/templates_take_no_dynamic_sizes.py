"""On an Ascend950, a template is chosen for dynamic sizes, which it cannot take.

Fails with: Cannot convert symbols to int
"""

import os

os.environ["INDUCTOR_INDIRECT_MEMORY_MODE"] = "simt_template"

import torch


def program(table, index):
    return table.gather(0, index)


inputs = [torch.randn(37, 24), torch.randint(37, (29, 24))]
actual = torch.compile(program, dynamic=True)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
