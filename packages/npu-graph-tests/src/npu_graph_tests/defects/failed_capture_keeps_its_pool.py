"""After a capture that could not end, empty_cache fails an internal assertion.

Fails with: captures_underway.empty()
"""

import torch

x, graph, side = torch.ones(4).npu(), torch.npu.NPUGraph(), torch.npu.Stream()
with torch.npu.stream(torch.npu.Stream()):
    graph.capture_begin()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        x.add_(1)
    try:
        graph.capture_end()
    except RuntimeError:
        print("refused, rightly: the side stream was never joined")
torch.npu.empty_cache()
