"""How quantised values are stored: saturated, eight int4 in an int32, and scales in 64 bits."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, aten, torch

# The cube unit's scale is the highest 19 bits of a float32. A 9-bit offset lies above it.
SCALE_BITS = 0xFFFFE000
OFFSET_SHIFT = 37
OFFSET_BITS = 0x1FF
SIGNED_OUTPUT = 1 << 46


def saturated(x: Tensor, lowest: int, highest: int) -> Tensor:
    return x.round().nan_to_num(0.0).clamp(lowest, highest)


def largest_in(out: Tensor) -> int:
    """An output of int32 holds int4."""
    return 7 if out.dtype == torch.int32 else 127


def stored_as(x: Tensor, out: Tensor) -> Tensor:
    values = saturated(x, -largest_in(out) - 1, largest_in(out))
    if out.dtype != torch.int32:
        return values
    nibbles = values.long().remainder(16).unflatten(-1, [-1, 8])
    return (nibbles << torch.arange(0, 32, 4)).sum(-1).int()


def values_of(x: Tensor) -> Tensor:
    """As float32. The axis that is contiguous holds the int4 of an int32."""
    if x.dtype != torch.int32:
        return x.float()
    is_transposed = x.dim() > 1 and x.stride(-1) != 1
    words = x.transpose(-1, -2) if is_transposed else x
    nibbles = (words.unsqueeze(-1) >> torch.arange(0, 32, 4)).remainder(16).flatten(-2)
    values = torch.where(nibbles > 7, nibbles - 16, nibbles).float()
    return values.transpose(-1, -2) if is_transposed else values


def by_token(x: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
    """Symmetric quantisation of each row, and the rows' scales."""
    scale = x.abs().amax([-1], True) / largest_in(out)
    return stored_as(x / scale, out), scale.squeeze(-1)


def quant_param(scale: Tensor, offset: Tensor | None, round_mode: int = 0) -> Tensor:
    bits = aten.view_copy(scale.contiguous(), dtype=torch.int32).long()
    if round_mode == 1:
        bits = bits + 0xFFF + (bits >> 13).remainder(2)
    words: Tensor = bits.bitwise_and(SCALE_BITS) + SIGNED_OUTPUT
    if offset is not None:
        words = words + (
            saturated(offset, -256, 255).long().bitwise_and(OFFSET_BITS) << OFFSET_SHIFT
        )
    return words


def scale_and_offset(scale: Tensor) -> tuple[Tensor, Tensor]:
    """Of a plain scale, or of what `quant_param` made."""
    if scale.is_floating_point():
        return scale.float(), torch.zeros([1])
    bits = scale.long().bitwise_and(SCALE_BITS).int().contiguous()
    offset = (scale.long() >> OFFSET_SHIFT).bitwise_and(OFFSET_BITS)
    return aten.view_copy(bits, dtype=torch.float32), torch.where(
        offset > 255, offset - 512, offset
    )
