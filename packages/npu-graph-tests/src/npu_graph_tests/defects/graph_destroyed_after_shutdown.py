"""A graph that is alive at exit is destroyed after the card's reset. The status stays 0.

Fails with: aclmdlRIDestroy
"""

import torch

x, graph = torch.zeros(4).npu(), torch.npu.NPUGraph()
with torch.npu.graph(graph):
    x.add_(1)
graph.replay()
