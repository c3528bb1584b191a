"""Gradients of a graphed callable do not accumulate: the next replay overwrites them.

Fails with: Tensor-likes are not
"""

import torch

model = torch.nn.Linear(4, 1, bias=False).npu()
graphed = torch.npu.make_graphed_callables(model, (torch.ones(1, 4).npu(),))
for value in (1.0, 2.0):
    graphed(torch.full((1, 4), value).npu()).sum().backward()
torch.testing.assert_close(model.weight.grad.cpu(), torch.full((1, 4), 1.0 + 2.0))
