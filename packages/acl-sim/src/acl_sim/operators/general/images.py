"""Convolution, pooling, padding and resampling."""

from __future__ import annotations

import re
from dataclasses import replace

from acl_sim.operators.general.linear import CUBE_MATH
from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.row.shapes import shape_of
from acl_sim.operators.signature import op


def given(scale: float) -> float | None:
    """A scale that is not positive stands for none."""
    return scale if scale > 0 else None


def within(indices: Tensor, self: Tensor, axes: int) -> Tensor:
    """ATen would follow a bad index out of the tensor. `take` fails on one."""
    count = 1
    for size in self.size()[-axes:]:
        count *= size
    return torch.arange(count).take(indices.long())


def gradient_fits(grad_output: Tensor, self: Tensor) -> None:
    """gradOutput and self have one batch."""
    if grad_output.size()[:1] != self.size()[:1]:
        shapes = f"gradOutput has the shape {shape_of(grad_output)} and self {shape_of(self)}"
        sim.refuse(f"{shapes}, but their first axes must be equal")


def padding_fits(self: Tensor, padding: list[int]) -> None:
    """padding has two entries for each axis of self, but for the first one or two."""
    if len(padding) == 0 or len(padding) not in [2 * self.dim() - 2, 2 * self.dim() - 4]:
        sim.refuse(f"padding is {padding}, which does not fit the shape {shape_of(self)}")


def max_pool_2d_with_mask_backward(
    grad_output: Tensor,
    self: Tensor,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Tensor:
    places = aten.max_pool2d_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode)[
        1
    ]
    return aten.max_pool2d_with_indices_backward(
        grad_output, self, kernel_size, stride, padding, dilation, ceil_mode, places
    )


_ROWS = [
    op(
        "Convolution",
        "input, weight, bias: Tensor?, stride: int[], padding: int[], dilation: int[], "
        "transposed: bool, outputPadding: int[], groups: int, output: Out, cubeMathType: int8",
        "torch.convolution",
        in_float32=True,
        ignored=CUBE_MATH,
    ),
    op(
        "ConvolutionBackward",
        "gradOutput, input, weight, biasSizes: int[]?, stride: int[], padding: int[], "
        "dilation: int[], transposed: bool, outputPadding: int[], groups: int, "
        "outputMask: bool[], cubeMathType: int8, gradInput: Out?, gradWeight: Out?, "
        "gradBias: Out?",
        "torch.convolution_backward",
        in_float32=True,
        ignored=CUBE_MATH,
    ),
    op(
        "MaxPool2dWithIndices",
        "self, kernelSize: int[], stride: int[], padding: int[], dilation: int[], "
        "ceilMode: bool, out, indices: Out",
        "torch.max_pool2d_with_indices",
    ),
    # The mask has a private layout, for the gradient alone.
    op(
        "MaxPool2dWithMask",
        "self, kernelSize: int[], stride: int[], padding: int[], dilation: int[], "
        "ceilMode: bool, out, indices: Out",
        "torch.max_pool2d(self, kernelSize, stride, padding, dilation, ceilMode), indices.zero_()",
    ),
    op(
        "MaxPool2dWithMaskBackward",
        "gradOutput, self, indices, kernelSize: int[], stride: int[], padding: int[], "
        "dilation: int[], ceilMode: bool, gradInput: Out",
        max_pool_2d_with_mask_backward,
        in_float32=True,
        ignored={"indices": "the maxima are found again"},
    ),
    op(
        "MaxPool2dWithIndicesBackward",
        "gradOutput, self, indices, kernelSize: int[], stride: int[], padding: int[], "
        "dilation: int[], ceilMode: bool, gradInput: Out",
        "torch.max_pool2d_with_indices_backward(gradOutput, self, kernelSize, stride, padding, "
        "dilation, ceilMode, within(indices, self, 2))",
        uses=[within],
        in_float32=True,
    ),
    op(
        "MaxPool3dWithArgmax",
        "self, kernelSize: int[], stride: int[], padding: int[], dilation: int[], "
        "ceilMode: bool, out, indices: Out",
        "torch.max_pool3d_with_indices",
    ),
    op(
        "MaxPool3dWithArgmaxBackward",
        "gradOutput, self, indices, kernelSize: int[], stride: int[], padding: int[], "
        "dilation: int[], ceilMode: bool, gradInput: Out",
        "torch.max_pool3d_with_indices_backward(gradOutput, self, kernelSize, stride, padding, "
        "dilation, ceilMode, within(indices, self, 3))",
        uses=[within],
        in_float32=True,
    ),
    op(
        "MaxUnpool2d",
        "self, indices, outputSize: int[], out",
        "torch.max_unpool2d(self, indices.long(), outputSize)",
    ),
    op(
        "MaxUnpool3d",
        "self, indices, outputSize: int[], stride: int[], padding: int[], outRef: Out",
        "torch.max_unpool3d(self, indices.long(), outputSize, stride, padding)",
    ),
    op(
        "AvgPool2d",
        "self, kernelSize: int[], strides: int[], paddings: int[], ceilMode: bool, "
        "countIncludePad: bool, divisorOverride: int, cubeMathType: int8, out",
        "torch.avg_pool2d(self.float(), kernelSize, strides, paddings, ceilMode, "
        "countIncludePad, divisorOverride if divisorOverride else None)",
        in_float32=True,
        ignored=CUBE_MATH,
    ),
    op(
        "AvgPool2dBackward",
        "gradOutput, self, kernelSize: int[], stride: int[], padding: int[], ceilMode: bool, "
        "countIncludePad: bool, divisorOverride: int, cubeMathType: int8, gradInput: Out",
        "torch.avg_pool2d_backward(gradOutput.float(), self.float(), kernelSize, stride, "
        "padding, ceilMode, countIncludePad, divisorOverride if divisorOverride else None)",
        in_float32=True,
        ignored=CUBE_MATH,
    ),
    op(
        "AdaptiveAvgPool2d",
        "self, outputSize: int[], out",
        "torch.adaptive_avg_pool2d",
        in_float32=True,
    ),
    op(
        "AdaptiveAvgPool2dBackward",
        "gradOutput, self, out",
        "torch._adaptive_avg_pool2d_backward",
        in_float32=True,
    ),
    op(
        "AdaptiveMaxPool2d",
        "self, outputSize: int[], outputOut: Out, indicesOut: Out",
        "torch.adaptive_max_pool2d",
    ),
    op(
        "AdaptiveMaxPool2dBackward",
        "gradOutput, self, indices, gradInput: Out",
        "torch.adaptive_max_pool2d_backward(gradOutput, self, within(indices, self, 2))",
        uses=[within],
        rules=[gradient_fits],
        in_float32=True,
    ),
    op(
        "AvgPool3d",
        "self, kernelSize: int[], stride: int[], padding: int[], ceilMode: bool, "
        "countIncludePad: bool, divisorOverride: int, out",
        "torch.avg_pool3d(self.float(), kernelSize, stride, padding, ceilMode, countIncludePad,"
        " divisorOverride if divisorOverride else None)",
        in_float32=True,
    ),
    op(
        "AvgPool3dBackward",
        "gradOutput, self, kernelSize: int[], stride: int[], padding: int[], ceilMode: bool, "
        "countIncludePad: bool, divisorOverride: int, output: Out",
        "torch.avg_pool3d_backward(gradOutput.float(), self.float(), kernelSize, stride, "
        "padding, ceilMode, countIncludePad, divisorOverride if divisorOverride else None)",
        in_float32=True,
    ),
    op(
        "AdaptiveAvgPool3d",
        "self, outputSize: int[], out",
        "torch.adaptive_avg_pool3d",
        in_float32=True,
    ),
    op(
        "AdaptiveAvgPool3dBackward",
        "gradOutput, self, out",
        "torch._adaptive_avg_pool3d_backward",
        in_float32=True,
    ),
    op(
        "AdaptiveMaxPool3d",
        "self, outputSize: int[], outputOut: Out, indicesOut: Out",
        "torch.adaptive_max_pool3d",
    ),
    op(
        "AdaptiveMaxPool3dBackward",
        "gradOutput, self, indices, gradInput: Out",
        "torch.adaptive_max_pool3d_backward(gradOutput, self, within(indices, self, 3))",
        uses=[within],
        rules=[gradient_fits],
        in_float32=True,
    ),
    op(
        "Im2col",
        "self, kernelSize: int[], dilation: int[], padding: int[], stride: int[], out",
        "torch.im2col",
    ),
    op(
        "Im2colBackward",
        "gradOutput, inputSize: int[], kernelSize: int[], dilation: int[], padding: int[], "
        "stride: int[], out",
        "torch.col2im",
        in_float32=True,
    ),
    op("ChannelShuffle", "self, groups: int, out", "torch.channel_shuffle"),
    op("ReflectionPad1d", "self, padding: int[], out", "torch.reflection_pad1d"),
    op(
        "ReflectionPad1dBackward",
        "gradOutput, self, padding: int[], gradInput: Out",
        "torch.reflection_pad1d_backward",
        rules=[padding_fits],
        in_float32=True,
    ),
    op("ReflectionPad2d", "self, padding: int[], out", "torch.reflection_pad2d"),
    op(
        "ReflectionPad2dBackward",
        "gradOutput, self, padding: int[], gradInput: Out",
        "torch.reflection_pad2d_backward",
        rules=[padding_fits],
        in_float32=True,
    ),
    op("ReflectionPad3d", "self, padding: int[], out", "torch.reflection_pad3d"),
    op(
        "ReflectionPad3dBackward",
        "gradOutput, self, padding: int[], gradInput: Out",
        "torch.reflection_pad3d_backward",
        rules=[padding_fits],
        in_float32=True,
    ),
    op("ReplicationPad1d", "self, padding: int[], out", "torch.replication_pad1d"),
    op(
        "ReplicationPad1dBackward",
        "gradOutput, self, padding: int[], gradInput: Out",
        "torch.replication_pad1d_backward",
        rules=[padding_fits],
        in_float32=True,
    ),
    op("ReplicationPad2d", "self, padding: int[], out", "torch.replication_pad2d"),
    op(
        "ReplicationPad2dBackward",
        "gradOutput, self, padding: int[], gradInput: Out",
        "torch.replication_pad2d_backward",
        rules=[padding_fits],
        in_float32=True,
    ),
    op("ReplicationPad3d", "self, padding: int[], out", "torch.replication_pad3d"),
    op(
        "ReplicationPad3dBackward",
        "gradOutput, self, padding: int[], gradInput: Out",
        "torch.replication_pad3d_backward",
        rules=[padding_fits],
        in_float32=True,
    ),
    op(
        "UpsampleNearest1dV2",
        "self, outputSize: int[], scaleL: float, out",
        "torch.upsample_nearest1d(self, outputSize, given(scaleL))",
        uses=[given],
    ),
    op(
        "UpsampleNearest1dBackward",
        "gradOut, outputSize: int[], inputSize: int[], scales: double, out",
        "torch.upsample_nearest1d_backward(gradOut, outputSize, inputSize, given(scales))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleNearest2dV2",
        "self, outputSize: int[], scalesH: float, scalesW: float, out",
        "torch.upsample_nearest2d(self, outputSize, given(scalesH), given(scalesW))",
        uses=[given],
    ),
    op(
        "UpsampleNearest2dBackward",
        "gradOut, outputSize: int[], inputSize: int[], scalesH: double, scalesW: double, "
        "gradInput: Out",
        "torch.upsample_nearest2d_backward(gradOut, outputSize, inputSize, given(scalesH), "
        "given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleNearest3d",
        "self, outputSize: int[], scalesD: double, scalesH: double, scalesW: double, out",
        "torch.upsample_nearest3d(self, outputSize, given(scalesD), given(scalesH), "
        "given(scalesW))",
        uses=[given],
    ),
    op(
        "UpsampleNearest3dBackward",
        "gradOut, outputSize: int[], inputSize: int[], scalesD: double, scalesH: double, "
        "scalesW: double, gradInput: Out",
        "torch.upsample_nearest3d_backward(gradOut, outputSize, inputSize, given(scalesD), "
        "given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleLinear1d",
        "self, outputSize: int[], alignCorners: bool, scales: double, out",
        "torch.upsample_linear1d(self, outputSize, alignCorners, given(scales))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleLinear1dBackward",
        "gradOut, outputSize: int[], inputSize: int[], alignCorners: bool, scales: double, out",
        "torch.upsample_linear1d_backward(gradOut, outputSize, inputSize, alignCorners, "
        "given(scales))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBilinear2d",
        "self, outputSize: int[], alignCorners: bool, scalesH: double, scalesW: double, out",
        "torch.upsample_bilinear2d(self, outputSize, alignCorners, given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBilinear2dBackwardV2",
        "gradOut, outputSize: int[], inputSize: int[], alignCorners: bool, scalesH: double, "
        "scalesW: double, out",
        "torch.upsample_bilinear2d_backward(gradOut, outputSize, inputSize, alignCorners, "
        "given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBicubic2d",
        "self, outputSize: int[], alignCorners: bool, scalesH: double, scalesW: double, out",
        "torch.upsample_bicubic2d(self, outputSize, alignCorners, given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBicubic2dBackward",
        "gradOut, outputSize: int[], inputSize: int[], alignCorners: bool, scalesH: double, "
        "scalesW: double, gradInput: Out",
        "torch.upsample_bicubic2d_backward(gradOut, outputSize, inputSize, alignCorners, "
        "given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBilinear2dAA",
        "input, outputSize: int[], alignCorners: bool, scalesH: double, scalesW: double, out",
        "torch._upsample_bilinear2d_aa(input, outputSize, alignCorners, given(scalesH), "
        "given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBilinear2dAABackward",
        "gradOutput, outputSize: int[], inputSize: int[], alignCorners: bool, scalesH: double, "
        "scalesW: double, out",
        "torch._upsample_bilinear2d_aa_backward(gradOutput, outputSize, inputSize, "
        "alignCorners, given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBicubic2dAA",
        "x, outputSize: int[], alignCorners: bool, scalesH: double, scalesW: double, out",
        "torch._upsample_bicubic2d_aa(x, outputSize, alignCorners, given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleBicubic2dAAGrad",
        "gradOutput, outputSize: int[], inputSize: int[], alignCorners: bool, scalesH: double, "
        "scalesW: double, out",
        "torch._upsample_bicubic2d_aa_backward(gradOutput, outputSize, inputSize, alignCorners,"
        " given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleTrilinear3d",
        "self, outputSize: int[], alignCorners: bool, scalesD: double, scalesH: double, "
        "scalesW: double, out",
        "torch.upsample_trilinear3d(self, outputSize, alignCorners, given(scalesD), "
        "given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleTrilinear3dBackward",
        "gradOut, outputSize: int[], inputSize: int[], alignCorners: bool, scalesD: double, "
        "scalesH: double, scalesW: double, gradInput: Out",
        "torch.upsample_trilinear3d_backward(gradOut, outputSize, inputSize, alignCorners, "
        "given(scalesD), given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleNearestExact1d",
        "self, outputSize: int[], scales: double, out",
        "torch._upsample_nearest_exact1d(self, outputSize, given(scales))",
        uses=[given],
    ),
    op(
        "UpsampleNearestExact1dBackward",
        "gradOutput, outputSize: int[], inputSize: int[], scales: double, out",
        "torch._upsample_nearest_exact1d_backward(gradOutput, outputSize, inputSize, "
        "given(scales))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleNearestExact2d",
        "self, outputSize: int[], scalesH: double, scalesW: double, out",
        "torch._upsample_nearest_exact2d(self, outputSize, given(scalesH), given(scalesW))",
        uses=[given],
    ),
    op(
        "UpsampleNearestExact2dBackward",
        "gradOutput, outputSize: int[], inputSize: int[], scalesH: double, scalesW: double, out",
        "torch._upsample_nearest_exact2d_backward(gradOutput, outputSize, inputSize, "
        "given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "UpsampleNearestExact3d",
        "self, outputSize: int[], scalesD: double, scalesH: double, scalesW: double, out",
        "torch._upsample_nearest_exact3d(self, outputSize, given(scalesD), given(scalesH), "
        "given(scalesW))",
        uses=[given],
    ),
    op(
        "UpsampleNearestExact3dBackward",
        "gradOut, outputSize: int[], inputSize: int[], scalesD: double, scalesH: double, "
        "scalesW: double, gradInput: Out",
        "torch._upsample_nearest_exact3d_backward(gradOut, outputSize, inputSize, "
        "given(scalesD), given(scalesH), given(scalesW))",
        uses=[given],
        in_float32=True,
    ),
    op(
        "AffineGrid",
        "theta, size: int[], alignCorners: bool, out",
        "torch.affine_grid_generator",
        in_float32=True,
    ),
    op(
        "GridSampler2D",
        "input, grid, interpolationMode: int, paddingMode: int, alignCorners: bool, out",
        "torch.grid_sampler_2d",
        in_float32=True,
    ),
    op(
        "GridSampler3D",
        "input, grid, interpolationMode: int, paddingMode: int, alignCorners: bool, out",
        "torch.grid_sampler_3d",
        in_float32=True,
    ),
    op(
        "GridSampler2DBackward",
        "gradOutput, input, grid, interpolationMode: int, paddingMode: int, alignCorners: bool, "
        "outputMask: bool[], inputGrad: Out?, gridGrad: Out?",
        "torch.grid_sampler_2d_backward",
        in_float32=True,
    ),
    op(
        "GridSampler3DBackward",
        "gradOutput, input, grid, interpolationMode: int, paddingMode: int, alignCorners: bool, "
        "outputMask: bool[], inputGrad: Out?, gridGrad: Out?",
        "torch.grid_sampler_3d_backward",
        in_float32=True,
    ),
]
# A card reads these in the layout that the format names. torch_npu always passes channels first.
READS_LAYOUT = re.compile("Convolution|Pool|Upsample|GridSampler")
ROWS = [
    [replace(each, channels_first=bool(READS_LAYOUT.search(each.name))) for each in row]
    for row in _ROWS
]
