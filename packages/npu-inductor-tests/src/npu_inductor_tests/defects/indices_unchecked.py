"""On an Ascend950, a compiled gather reads past its table, with no error.

Fails with: accepted row 9
"""

import torch

table, index = torch.arange(160.0).view(20, 8).npu()[:9], torch.full((4, 8), 9).npu()
result = torch.compile(lambda table, index: table.gather(0, index))(table, index).cpu()
raise SystemExit(f"gather accepted row 9 of 9, and gave {result[0]}")
