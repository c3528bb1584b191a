"""Compiled index_select wraps a negative index, which eager refuses. So it does on an Ascend950.

Fails with: accepted -1
"""

import os

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # torch_npu 2.9 compiles only with a current card

import torch

table, index = torch.arange(8.0).view(4, 2), torch.tensor([2, -1])
result = torch.compile(lambda table, index: table.index_select(0, index))(table, index)
raise SystemExit(f"index_select accepted -1, and gave {result[1]}")
