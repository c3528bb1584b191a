"""With dynamic shapes, a select_scatter into one of two inputs that alias does not compile.

Fails with: aten::as_strided() Expected a value of type
"""

import torch


def program(x, transposed):
    result = x.select_scatter(transposed[1] * 2, 0, 1)
    x.copy_(result)
    return result + 1


x = torch.ones(6, 6).npu()
torch.compile(program, dynamic=True)(x, x.t())
