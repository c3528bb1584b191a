"""The rows of an FP8 cache: 448 values in e4m3 with a scale for every 64, and 64 in bfloat16."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.spec.signature import HEAD_DIM

FP8, FP8_MAX = torch.float8_e4m3fn, 448
ROPE_DIM, GROUP, GROUPS = 64, 64, 7
FP8_DIM = GROUP * GROUPS
SCALES_AT = FP8_DIM + 2 * ROPE_DIM
_E8M0_BIAS = 127
_E8M0_VALUES = torch.tensor([*(2.0 ** (code - _E8M0_BIAS) for code in range(255)), math.nan])


class RowLayout(NamedTuple):
    """Sizes and places are in bytes. The scales follow values and RoPE, and padding ends a row."""

    width: int
    values_at: int
    rope_at: int
    scale_bytes: int
    """1 for e8m0, a power of two; 2 for bfloat16."""
    scales_end_the_page: bool = False
    """A page holds the first 576 bytes of all its rows, and then the rest of each."""


LAYOUTS = {
    "sharedkv": RowLayout(640, values_at=128, rope_at=0, scale_bytes=1),
    "mixed-1": RowLayout(608, values_at=128, rope_at=0, scale_bytes=2),
    "mixed-2": RowLayout(584, values_at=0, rope_at=448, scale_bytes=1, scales_end_the_page=True),
}


def find_layout(name: str) -> RowLayout:
    require(name in LAYOUTS, "layout", f"must be one of {', '.join(LAYOUTS)}, got {name!r}")
    return LAYOUTS[name]


def encode_rows(keys: Tensor, layout: str) -> Tensor:
    """Return the bytes of finite keys (..., 512), whose last 64 values are the RoPE part."""
    form = find_layout(layout)
    require(keys.shape[-1:] == (HEAD_DIM,), "keys", f"must end in an axis of {HEAD_DIM}")
    require(keys.isfinite().all(), "keys", "must be finite")
    groups = keys[..., :FP8_DIM].float().unflatten(-1, (GROUPS, GROUP))
    least = (groups.abs().amax(-1) / FP8_MAX).clamp(min=torch.finfo(torch.float32).tiny)
    if form.scale_bytes == 1:
        fraction, exponent = torch.frexp(least)
        codes = (exponent - (fraction == 0.5).int() + _E8M0_BIAS).to(torch.uint8)
    else:
        codes = _as_bytes(least.bfloat16())
    values = (groups / _scales(codes, form)[..., None]).clamp(-FP8_MAX, FP8_MAX).to(FP8)
    rows = torch.zeros(*keys.shape[:-1], form.width, dtype=torch.uint8)
    for at, part in (
        (form.values_at, _as_bytes(values).flatten(-2)),
        (form.rope_at, _as_bytes(keys[..., FP8_DIM:].bfloat16())),
        (SCALES_AT, codes),
    ):
        rows[..., at : at + part.shape[-1]] = part
    return rows


def decode_rows(rows: Tensor, layout: str) -> Tensor:
    """Return the bfloat16 keys (..., 512) that the kernels make of rows of bytes."""
    form = find_layout(layout)
    fits = rows.dtype.itemsize == 1 and rows.shape[-1:] == (form.width,)
    require(fits, "rows", f"must end in an axis of {form.width} bytes")
    rows = rows.view(torch.uint8)
    values = rows[..., form.values_at :][..., :FP8_DIM].view(FP8).float()
    scales = _scales(rows[..., SCALES_AT:][..., : GROUPS * form.scale_bytes], form)
    scaled = (values.unflatten(-1, (GROUPS, GROUP)) * scales[..., None]).flatten(-2)
    rope = rows[..., form.rope_at :][..., : 2 * ROPE_DIM].contiguous().view(torch.bfloat16)
    return torch.cat([scaled.bfloat16(), rope], -1)


def read_rows(cache: Tensor, numbers: Tensor, layout: str) -> Tensor:
    """Return the bytes of a cache's rows, which are numbered through its leading axes."""
    parts = _parts(cache, find_layout(layout))
    size = parts[0].shape[1]
    return torch.cat([part[numbers // size, numbers % size] for part in parts], -1)


def write_rows(cache: Tensor, numbers: Tensor, rows: Tensor, layout: str) -> None:
    parts = _parts(cache, find_layout(layout))
    size = parts[0].shape[1]
    for part, piece in zip(parts, rows.split([part.shape[2] for part in parts], -1), strict=True):
        part[numbers // size, numbers % size] = piece


def _parts(cache: Tensor, form: RowLayout) -> list[Tensor]:
    """Views (pages, rows, bytes) that make up the rows when put side by side."""
    fits = cache.dtype.itemsize == 1 and cache.shape[-2:] == (1, form.width)
    require(fits, "cache", f"must end in axes of 1 and {form.width} bytes")
    pages = cache.view(torch.uint8).squeeze(-2)
    if pages.ndim == 2:
        pages = pages[None]
    if not form.scales_end_the_page:
        return [pages]
    require(pages[0].is_contiguous(), "cache", "must have no gaps within a page")
    size, flat = pages.shape[1], pages.view(len(pages), -1)
    bodies, scales = flat[:, : size * SCALES_AT], flat[:, size * SCALES_AT :]
    return [bodies.unflatten(1, (size, -1)), scales.unflatten(1, (size, -1))]


def _as_bytes(tensor: Tensor) -> Tensor:
    return tensor.contiguous().view(torch.uint8)


def _scales(codes: Tensor, form: RowLayout) -> Tensor:
    if form.scale_bytes == 1:
        return _E8M0_VALUES[codes.long()]
    return codes.clone(memory_format=torch.contiguous_format).view(torch.bfloat16).float()
