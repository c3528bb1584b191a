"""Eager flip returns a contiguous tensor, where Inductor asserts its input's strides.

Fails with: Error in op: torch.ops.prims.rev
"""

import torch


def program(table):
    return table.flip(1) + 1


inputs = [torch.randn(24, 37).t()]
actual = torch.compile(program)(*(each.npu() for each in inputs))
torch.testing.assert_close(actual.cpu(), program(*inputs))
