"""Tensors in the layouts that Ascend's cube units read, in which real jobs keep their weights."""

from __future__ import annotations

import importlib

import torch

from accel_testkit import unsupported

FRACTAL_NZ = 29


def in_fractals(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy in FRACTAL_NZ. The case is `unsupported` where the stack makes none."""
    torch_npu = importlib.import_module("torch_npu")
    try:
        fractals: torch.Tensor = torch_npu.npu_format_cast(tensor.cpu().to(device), FRACTAL_NZ)
    except RuntimeError as error:
        if "aclnnNpuFormatCast does not exist" not in str(error):
            raise
        unsupported("this CANN lacks aclnnNpuFormatCast")
    if torch_npu.get_npu_format(fractals) != FRACTAL_NZ:
        chip = torch_npu.npu.get_device_name(device)
        unsupported(f"torch_npu keeps no private format on the chip {chip}")
    return fractals
