"""Memory that a side stream takes straight after a captured fork may lie outside the pool.

Fails with: eager work got the graph's memory
"""

import torch

x, main, side = torch.ones(256).npu(), torch.npu.Stream(), torch.npu.Stream()
for _ in range(300):
    graph = torch.npu.NPUGraph()
    with torch.npu.stream(main):
        graph.capture_begin()
        side.wait_stream(main)
        with torch.npu.stream(side):
            address = torch.empty_like(x).data_ptr()
            x.add_(1)
        main.wait_stream(side)
        graph.capture_end()
    with torch.npu.stream(side):
        assert torch.empty_like(x).data_ptr() != address, "eager work got the graph's memory"
    del graph
    torch.npu.empty_cache()
