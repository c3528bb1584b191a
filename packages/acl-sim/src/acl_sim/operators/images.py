"""Convolution, pooling, padding and resampling."""

from acl_sim.operators.signature import Operator, op

CONVOLUTION = (
    "stride: int[], padding: int[], dilation: int[], transposed: bool, extra: int[], groups: int"
)
WINDOW = "size: int[], stride: int[], padding: int[]"
MAX_POOL = f"{WINDOW}, dilation: int[], ceil: bool"
MAX_POOL_ARGUMENTS = "size, stride, padding, dilation, ceil"
AVERAGE_POOL = f"{WINDOW}, ceil: bool, with_padding: bool, divisor: int"
AVERAGE_POOL_ARGUMENTS = "size, stride, padding, ceil, with_padding, divisor if divisor else None"
GRID = "grid, interpolation: int, padding: int, align: bool"
PATCHES = "size: int[], dilation: int[], padding: int[], stride: int[]"
# A scale that is not positive stands for none.
GIVEN = """
def given(scale: float) -> Optional[float]:
    return scale if scale > 0 else None
"""


def upsampling(
    forward: str, backward: str, aten: str, axes: int, *, aligns: bool, scale: str = "double"
) -> list[Operator]:
    names = [f"scale{axis}" for axis in range(axes)]
    options = ["align: bool"] * aligns
    passed = ", ".join(["align"] * aligns + [f"given({name})" for name in names])

    def parameters(type_: str) -> str:
        return ", ".join([*options, *(f"{name}: {type_}" for name in names), "out"])

    return [
        *op(
            f"Upsample{forward}",
            f"x, size: int[], {parameters(scale)}",
            f"torch.{aten}(x, size, {passed})",
            uses=GIVEN,
        ),
        *op(
            f"Upsample{backward}",
            f"gradient, size: int[], before: int[], {parameters('double')}",
            f"torch.{aten}_backward(gradient, size, before, {passed})",
            uses=GIVEN,
        ),
    ]


def pooling(axes: int, end: str) -> list[list[Operator]]:
    return [
        op(
            f"AvgPool{axes}d",
            f"x, {AVERAGE_POOL}, {end}",
            f"torch.avg_pool{axes}d(x.float(), {AVERAGE_POOL_ARGUMENTS})",
        ),
        op(
            f"AvgPool{axes}dBackward",
            f"gradient, x, {AVERAGE_POOL}, {end}",
            f"torch.avg_pool{axes}d_backward(gradient.float(), x.float(), "
            f"{AVERAGE_POOL_ARGUMENTS})",
        ),
        op(f"AdaptiveAvgPool{axes}d", "x, size: int[], out", f"torch.adaptive_avg_pool{axes}d"),
        op(
            f"AdaptiveAvgPool{axes}dBackward",
            "gradient, x, out",
            f"torch._adaptive_avg_pool{axes}d_backward",
        ),
        op(
            f"AdaptiveMaxPool{axes}d",
            "x, size: int[], out, indices: Out",
            f"torch.adaptive_max_pool{axes}d",
        ),
        op(
            f"AdaptiveMaxPool{axes}dBackward",
            "gradient, x, places, out",
            f"torch.adaptive_max_pool{axes}d_backward(gradient, x, places.long())",
        ),
    ]


ROWS = [
    op(
        "Convolution",
        f"x, weight, bias: Tensor?, {CONVOLUTION}, out, _cube_math: int8",
        "torch.convolution",
    ),
    op(
        "ConvolutionBackward",
        f"gradient, x, weight, bias_sizes: int[]?, {CONVOLUTION}, wanted: bool[], _cube_math: int8,"
        "of_x: Out?, of_weight: Out?, of_bias: Out?",
        "torch.convolution_backward",
    ),
    op(
        "MaxPool2dWithIndices", f"x, {MAX_POOL}, out, indices: Out", "torch.max_pool2d_with_indices"
    ),
    # The mask has a private layout, for the gradient alone. Here that finds the maxima again.
    op(
        "MaxPool2dWithMask",
        f"x, {MAX_POOL}, out, mask: Out",
        f"torch.max_pool2d(x, {MAX_POOL_ARGUMENTS}), mask.zero_()",
    ),
    op(
        "MaxPool2dWithMaskBackward",
        f"gradient, x, _mask, {MAX_POOL}, out",
        f"""
        places = torch.max_pool2d_with_indices(x, {MAX_POOL_ARGUMENTS})[1]
        return torch.max_pool2d_with_indices_backward(gradient, x, {MAX_POOL_ARGUMENTS}, places)
        """,
    ),
    op(
        "MaxPool2dWithIndicesBackward",
        f"gradient, x, places, {MAX_POOL}, out",
        f"torch.max_pool2d_with_indices_backward(gradient, x, {MAX_POOL_ARGUMENTS}, places.long())",
    ),
    op("MaxPool3dWithArgmax", f"x, {MAX_POOL}, out, indices: Out", "torch.max_pool3d_with_indices"),
    op(
        "MaxPool3dWithArgmaxBackward",
        f"gradient, x, places, {MAX_POOL}, out",
        f"torch.max_pool3d_with_indices_backward(gradient, x, {MAX_POOL_ARGUMENTS}, places.long())",
    ),
    op("MaxUnpool2d", "x, places, size: int[], out", "torch.max_unpool2d(x, places.long(), size)"),
    op(
        "MaxUnpool3d",
        "x, places, size: int[], stride: int[], padding: int[], out",
        "torch.max_unpool3d(x, places.long(), size, stride, padding)",
    ),
    *pooling(2, "_cube_math: int8, out"),
    *pooling(3, "out"),
    op("Im2col", f"x, {PATCHES}, out", "torch.im2col"),
    op("Im2colBackward", f"x, whole: int[], {PATCHES}, out", "torch.col2im"),
    op("ChannelShuffle", "x, groups: int, out", "torch.channel_shuffle"),
    *(
        op(
            f"{kind}Pad{axes}d{suffix}",
            f"{tensors}, padding: int[], out",
            f"torch.{kind.lower()}_pad{axes}d{aten_suffix}",
        )
        for kind in ("Reflection", "Replication")
        for axes in (1, 2, 3)
        for suffix, tensors, aten_suffix in [
            ("", "x", ""),
            ("Backward", "gradient, x", "_backward"),
        ]
    ),
    upsampling(
        "Nearest1dV2", "Nearest1dBackward", "upsample_nearest1d", 1, aligns=False, scale="float"
    ),
    upsampling(
        "Nearest2dV2", "Nearest2dBackward", "upsample_nearest2d", 2, aligns=False, scale="float"
    ),
    upsampling("Nearest3d", "Nearest3dBackward", "upsample_nearest3d", 3, aligns=False),
    upsampling("Linear1d", "Linear1dBackward", "upsample_linear1d", 1, aligns=True),
    upsampling("Bilinear2d", "Bilinear2dBackwardV2", "upsample_bilinear2d", 2, aligns=True),
    upsampling("Bicubic2d", "Bicubic2dBackward", "upsample_bicubic2d", 2, aligns=True),
    upsampling("Bilinear2dAA", "Bilinear2dAABackward", "_upsample_bilinear2d_aa", 2, aligns=True),
    upsampling("Bicubic2dAA", "Bicubic2dAAGrad", "_upsample_bicubic2d_aa", 2, aligns=True),
    upsampling("Trilinear3d", "Trilinear3dBackward", "upsample_trilinear3d", 3, aligns=True),
    *(
        upsampling(
            f"NearestExact{n}d",
            f"NearestExact{n}dBackward",
            f"_upsample_nearest_exact{n}d",
            n,
            aligns=False,
        )
        for n in (1, 2, 3)
    ),
    op("AffineGrid", "matrices, size: int[], align: bool, out", "torch.affine_grid_generator"),
    *(op(f"GridSampler{n}D", f"x, {GRID}, out", f"torch.grid_sampler_{n}d") for n in (2, 3)),
    *(
        op(
            f"GridSampler{n}DBackward",
            f"gradient, x, {GRID}, wanted: bool[], of_x: Out?, of_grid: Out?",
            f"torch.grid_sampler_{n}d_backward",
        )
        for n in (2, 3)
    ),
]
