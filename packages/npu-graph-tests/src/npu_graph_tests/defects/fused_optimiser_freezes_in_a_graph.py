"""NpuFusedAdamW accepts a capture, and then replays one step's bias correction.

Fails with: Tensor-likes are not
"""

import torch
from torch_npu.optim import NpuFusedAdamW

weight, graph = torch.zeros(4, device="npu", requires_grad=True), torch.npu.NPUGraph()
weight.grad = torch.ones_like(weight)
optimiser = NpuFusedAdamW([weight], lr=1.0, weight_decay=0)
optimiser.step()
with torch.npu.graph(graph):
    optimiser.step()
for _ in range(4):
    graph.replay()
# With a constant gradient, each step of Adam is as long as the learning rate.
torch.testing.assert_close(weight.detach().cpu(), torch.full((4,), -5.0), rtol=1e-3, atol=0)
