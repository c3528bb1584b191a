"""The C++ back end cannot compile an atomic add of a broadcast scalar.

Fails with: InductorError: AssertionError
"""

import os

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # torch_npu changes the CPU's lowerings too

import torch


def program(table, index, bias):
    return table.index_add(0, index, (bias + 1).expand(33))


torch.set_num_threads(2)
torch.compile(program)(torch.ones(1), torch.zeros(33, dtype=torch.int64), torch.ones(1))
