"""Quantisation to int8 and int4, alone and after an RMS norm."""

from __future__ import annotations

from acl_sim.operators.general.normalisation import rms_norm
from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.serving.integers import (
    by_token,
    largest_in,
    quant_param,
    saturated,
    stored_as,
    values_of,
)
from acl_sim.operators.serving.tiling import (
    refuse,
    require_between,
    require_modelled_type,
    require_same_type,
    require_shape,
)
from acl_sim.operators.signature import op

INTEGERS = ["int8", "int32"]
TYPE_OF_OUTPUT = "the output's type says the same"


def along_axis(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    if parameter.dim() > 1:
        return parameter.float()
    return parameter.float().reshape([-1] + [1] * (x.dim() - 1 - axis % x.dim()))


def dynamic_quant(
    x: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    y_out: Tensor,
    offset_out: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    rows = x.float().flatten(0, -2)
    if smooth_scales is not None and group_index is not None:
        experts = torch.bucketize(torch.arange(rows.size(0)), group_index.long(), right=True)
        rows = rows * smooth_scales.index_select(0, experts)
    elif smooth_scales is not None:
        rows = rows * smooth_scales
    if offset_out is None:
        values, scales = by_token(rows, y_out)
        return values, scales, None
    highest = rows.amax([-1], True)
    scale = (highest - rows.amin([-1], True)) / (2 * largest_in(y_out) + 1)
    offset = largest_in(y_out) - highest / scale
    return stored_as(rows / scale + offset, y_out), scale, offset


def smoothing_fits(
    x: Tensor, smooth_scales: Tensor | None, group_index: Tensor | None, y_out: Tensor
) -> None:
    """smoothScales has x's type and last axis, and a row for each entry of groupIndex."""
    require_between("the rank of x", x.dim(), 2, 8)
    require_same_type("smoothScales", smooth_scales, "x", x)
    shape = [x.size(-1)] if group_index is None else [group_index.numel(), x.size(-1)]
    require_shape("smoothScales", smooth_scales, shape)
    require_modelled_type("yOut", y_out, INTEGERS)


def quantize(
    x: Tensor, scales: Tensor, zero_points: Tensor | None, axis: int, out: Tensor
) -> Tensor:
    scaled = x.float() / along_axis(scales, x, axis)
    if zero_points is not None:
        scaled = scaled + along_axis(zero_points, x, axis)
    if out.dtype == torch.int32:
        return saturated(scaled.double(), -(1 << 31), (1 << 31) - 1)
    return saturated(scaled, 0, 255) if out.dtype == torch.uint8 else saturated(scaled, -128, 127)


def scales_fit(x: Tensor, scales: Tensor, axis: int, out: Tensor) -> None:
    """scales has one element, or one for each index of the axis."""
    if scales.numel() > 1 and scales.numel() != x.size(axis):
        sim.refuse(f"scales has {scales.numel()} elements, but must have 1 or {x.size(axis)}")
    require_modelled_type("out", out, ["int8", "uint8", "int32"])


def ascend_quant(
    x: Tensor, scale: Tensor, offset: Tensor | None, sqrt_mode: bool, axis: int, y: Tensor
) -> Tensor:
    factor = along_axis(scale, x, axis)
    scaled = x.float() * factor * factor if sqrt_mode else x.float() * factor
    return stored_as(scaled if offset is None else scaled + along_axis(offset, x, axis), y)


def scale_fits(x: Tensor, scale: Tensor, offset: Tensor | None, axis: int, y: Tensor) -> None:
    """scale and offset have one type, and one element or one for each index of the axis."""
    if scale.numel() > 1 and scale.numel() != x.size(axis):
        sim.refuse(f"scale has {scale.numel()} elements, but must have 1 or {x.size(axis)}")
    require_same_type("offset", offset, "scale", scale)
    require_modelled_type("y", y, INTEGERS)


def anti_quant(x: Tensor, scale: Tensor, offset: Tensor | None, sqrt_mode: bool) -> Tensor:
    shifted = values_of(x.contiguous())
    if offset is not None:
        shifted = shifted + offset
    return shifted * scale * scale if sqrt_mode else shifted * scale


def source_is_modelled(x: Tensor) -> None:
    """hifloat8 is not modelled."""
    require_modelled_type("x", x, ["int8", "int32", "float8_e4m3fn", "float8_e5m2"])


def block_quant(
    x: Tensor, min_scale: float, row_block_size: int, col_block_size: int, y_out: Tensor
) -> tuple[Tensor, Tensor]:
    rows, columns = x.size(-2), x.size(-1)
    padding = [0, -columns % col_block_size, 0, -rows % row_block_size]
    blocks = aten.constant_pad_nd(x.float(), padding).unflatten(-1, [-1, col_block_size])
    blocks = blocks.unflatten(-3, [-1, row_block_size])
    scale = blocks.abs().amax([-3, -1], True) / largest_in(y_out)
    if min_scale > 0:
        scale = scale.clamp_max(1 / min_scale)
    scaled = (blocks / scale).flatten(-2).flatten(-3, -2)
    return stored_as(scaled[..., :rows, :columns], y_out), scale


def blocks_fit(row_block_size: int, col_block_size: int, y_out: Tensor) -> None:
    """Before the 950, a block is 1 by 128."""
    if sim.chip() != "950" and [row_block_size, col_block_size] != [1, 128]:
        refuse(f"a block is {row_block_size} by {col_block_size}, but must be 1 by 128")
    require_modelled_type("yOut", y_out, ["int8"])


def flat_quant(
    x: Tensor, kronecker_p1: Tensor, kronecker_p2: Tensor, clip_ratio: float, out: Tensor
) -> tuple[Tensor, Tensor]:
    turned = torch.matmul(kronecker_p1, torch.matmul(x, kronecker_p2)).float()
    scale = turned.abs().amax([1, 2], True) * clip_ratio / largest_in(out)
    return stored_as(turned / scale, out), scale


def kronecker_fits(x: Tensor, kronecker_p1: Tensor, kronecker_p2: Tensor, out: Tensor) -> None:
    """x is [K, M, N], kroneckerP1 is [M, M] and kroneckerP2 is [N, N]."""
    require_between("the rank of x", x.dim(), 3, 3)
    require_shape("kroneckerP1", kronecker_p1, [x.size(1), x.size(1)])
    require_shape("kroneckerP2", kronecker_p2, [x.size(2), x.size(2)])
    require_modelled_type("out", out, ["int32"])


def normed_sum(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float
) -> Tensor:
    normed = rms_norm(x1.float() + x2, gamma, epsilon)[0]
    return normed if beta is None else normed + beta


def statically(x: Tensor, scales: Tensor, zero_points: Tensor | None, div_mode: bool) -> Tensor:
    scaled = x / scales if div_mode else x * scales
    return saturated(scaled if zero_points is None else scaled + zero_points, -128, 127)


def add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    scales2: Tensor | None,
    zero_points1: Tensor | None,
    zero_points2: Tensor | None,
    epsilon: float,
    div_mode: bool,
    beta: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
    normed = normed_sum(x1, x2, gamma, None, epsilon)
    shifted = normed if beta is None else normed + beta
    second = None if scales2 is None else statically(shifted, scales2, zero_points2, div_mode)
    return statically(shifted, scales1, zero_points1, div_mode), second, x1 + x2, normed


def add_rms_norm_dynamic_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    smooth_scale1: Tensor | None,
    smooth_scale2: Tensor | None,
    beta: Tensor | None,
    epsilon: float,
    output_mask: list[bool] | None,
    y1_out: Tensor,
) -> tuple[Tensor | None, Tensor | None, Tensor, Tensor | None, Tensor | None]:
    normed = normed_sum(x1, x2, gamma, beta, epsilon)
    wanted = [True, smooth_scale1 is not None and smooth_scale2 is not None]
    if output_mask is not None and len(output_mask) > 0:
        wanted = output_mask
    values: list[Tensor | None] = [None, None]
    scales: list[Tensor | None] = [None, None]
    for i in range(2):
        smooth = smooth_scale1 if i == 0 else smooth_scale2
        if wanted[i]:
            quantised, scale = by_token(normed if smooth is None else normed * smooth, y1_out)
            values[i] = quantised
            scales[i] = scale
    return values[0], values[1], x1 + x2, scales[0], scales[1]


def addends_fit(x1: Tensor, x2: Tensor, gamma: Tensor, y1_out: Tensor) -> None:
    """x2 has x1's shape, gamma has its last axes, and both have its type."""
    require_shape("x2", x2, list(x1.size()))
    require_same_type("x2", x2, "x1", x1)
    require_same_type("gamma", gamma, "x1", x1)
    if gamma.size(-1) != x1.size(-1):
        refuse(f"gamma has {gamma.size(-1)} features, but x1 has {x1.size(-1)}")
    require_modelled_type("y1Out", y1_out, INTEGERS)


NORM_QUANT = (
    "x1, x2, gamma, scales1, scales2Optional: Tensor?, zeroPoints1Optional: Tensor?, "
    "zeroPoints2Optional: Tensor?"
)
NORM_QUANT_OPTIONS = "axis: int, epsilon: double, divMode: bool, y1Out: Out, y2Out: Out?, xOut: Out"

ROWS = [
    op(
        "DynamicQuantV2",
        "x, smoothScalesOptional: Tensor?, groupIndexOptional: Tensor?, dstType: int32, "
        "yOut: Out, scaleOut: Out, offsetOut: Out?",
        dynamic_quant,
        rules=[smoothing_fits],
        ignored={"dstType": TYPE_OF_OUTPUT},
    ),
    op(
        "DynamicBlockQuant",
        "x, minScale: double, roundModeOptional: str?, dstType: int32, rowBlockSize: int, "
        "colBlockSize: int, yOut: Out, scaleOut: Out",
        block_quant,
        rules=[blocks_fit],
        only={"roundModeOptional": ["rint"]},
        ignored={"dstType": TYPE_OF_OUTPUT},
    ),
    op(
        "Quantize",
        "x, scales, zeroPoints: Tensor?, dtype: int32, axis: int32, out",
        quantize,
        rules=[scales_fit],
        ignored={"dtype": TYPE_OF_OUTPUT},
    ),
    op(
        "AscendQuantV3",
        "x, scale, offset: Tensor?, sqrtMode: bool, roundMode: str, dstType: int32, axis: int32, "
        "y: Out",
        ascend_quant,
        rules=[scale_fits],
        only={"roundMode": ["round"]},
        ignored={"dstType": TYPE_OF_OUTPUT},
    ),
    op(
        "AscendAntiQuant",
        "x, scale, offset: Tensor?, dstType: int32, sqrtMode: bool, y: Out",
        anti_quant,
        rules=[source_is_modelled],
        ignored={"dstType": TYPE_OF_OUTPUT},
    ),
    op(
        "FlatQuant",
        "x, kroneckerP1, kroneckerP2, clipRatio: double, out, quantScale: Out",
        flat_quant,
        rules=[kronecker_fits],
    ),
    op("TransQuantParamV2", "scale, offset: Tensor?, out", quant_param),
    op(
        "TransQuantParamV3",
        "scale, offset: Tensor?, roundMode: int, out",
        quant_param,
        allowed={"roundMode": [0, 1]},
    ),
    *(
        op(
            name,
            signature,
            add_rms_norm_quant,
            rules=[addends_fit],
            allowed={"axis": [-1]},
            ignored={"axis": "it can only be the last"},
        )
        for name, signature in [
            ("AddRmsNormQuant", f"{NORM_QUANT}, {NORM_QUANT_OPTIONS}"),
            (
                "AddRmsNormQuantV2",
                f"{NORM_QUANT}, betaOptional: Tensor?, {NORM_QUANT_OPTIONS}, rmsNormOut: Out?",
            ),
        ]
    ),
    op(
        "AddRmsNormDynamicQuantV2",
        "x1, x2, gamma, smoothScale1Optional: Tensor?, smoothScale2Optional: Tensor?, "
        "betaOptional: Tensor?, epsilon: double, outputMaskOptional: bool[]?, y1Out: Out, "
        "y2Out: Out?, xOut: Out, scale1Out: Out, scale2Out: Out?",
        add_rms_norm_dynamic_quant,
        rules=[addends_fit],
    ),
]
