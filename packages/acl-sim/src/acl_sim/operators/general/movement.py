"""Operators that fill, copy or rearrange."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, torch
from acl_sim.operators.row.shapes import dim_exists
from acl_sim.operators.signature import Kernels, op

OUTPUT_SIZE = {"outputSize": "the output's shape says the same"}


def repeat_interleave_grad(y_grad: Tensor, repeats: Tensor, axis: int, out: Tensor) -> Tensor:
    sources = torch.repeat_interleave(repeats.long().flatten().expand(out.size(axis)))
    return torch.zeros_like(out).index_add_(axis, sources, y_grad)


ROWS = [
    op("InplaceCopy", "selfRef: Out, src", "selfRef.copy_(src)", kernels=Kernels(count=0)),
    op("Cast", "self, dtype: dtype, out", "self.to(dtype)"),
    op("InplaceZero", "selfRef: Out", "selfRef.zero_()"),
    op("InplaceOne", "selfRef: Out", "selfRef.fill_(1)"),
    op("InplaceFillScalar", "selfRef: Out, value: Scalar", "selfRef.fill_(value)"),
    op("InplaceFillTensor", "selfRef: Out, value", "selfRef.fill_(value.reshape([]))"),
    op(
        "InplaceFillDiagonal",
        "selfRef: Out, fillValue: Scalar, wrap: bool",
        "selfRef.fill_diagonal_(fillValue, wrap)",
    ),
    op(
        "Arange",
        "start: Scalar, end: Scalar, step: Scalar, out",
        "torch.arange(start, end, step, dtype=out.dtype)",
    ),
    op(
        "Linspace",
        "start: Scalar, end: Scalar, steps: int, out",
        "torch.linspace(start, end, steps, dtype=out.dtype)",
    ),
    op(
        "LogSpace",
        "start: Scalar, end: Scalar, steps: int, base: double, result: Out",
        "torch.logspace(start, end, steps, base, dtype=result.dtype)",
    ),
    op(
        "Range",
        "start: Scalar, end: Scalar, step: Scalar, out",
        "torch.arange(out.numel()).double() * step + start",
        ignored={"end": "the output's length says the same"},
    ),
    op("Eye", "n: int, m: int, out", "torch.eye"),
    op("Cat", "tensors: Tensor[], dim: int, out", "torch.cat"),
    op("Stack", "tensors: Tensor[], dim: int, out", "torch.stack"),
    op(
        "SplitWithSize",
        "self, splitSize: int[], dim: int, out: Out[]",
        "torch.split_with_sizes",
        rules=[dim_exists],
    ),
    op("Flip", "self, dims: int[], out", "torch.flip"),
    op("Roll", "x, shifts: int[], dims: int[], out", "torch.roll"),
    op("Tril", "self, diagonal: int, out", "torch.tril", in_place=True),
    op("Triu", "self, diagonal: int, out", "torch.triu", in_place=True),
    op("ConstantPadNd", "self, pad: int[], value: Scalar, out", "torch.constant_pad_nd"),
    op("Repeat", "self, repeats: int[], out", "torch.repeat"),
    op(
        "RepeatInterleave",
        "self, repeats, outputSize: int, out",
        "torch.repeat_interleave",
        ignored=OUTPUT_SIZE,
    ),
    op(
        "RepeatInterleaveInt",
        "self, repeats: int, outputSize: int, out",
        "torch.repeat_interleave",
        ignored=OUTPUT_SIZE,
    ),
    op(
        "RepeatInterleaveTensor",
        "repeats, outputSize: int, out",
        "torch.repeat_interleave",
        ignored=OUTPUT_SIZE,
    ),
    op(
        "RepeatInterleaveWithDim",
        "self, repeats, dim: int, outputSize: int, out",
        "torch.repeat_interleave",
        rules=[dim_exists],
        ignored=OUTPUT_SIZE,
    ),
    op(
        "RepeatInterleaveIntWithDim",
        "self, repeats: int, dim: int, outputSize: int, out",
        "torch.repeat_interleave",
        rules=[dim_exists],
        ignored=OUTPUT_SIZE,
    ),
    op(
        "RepeatInterleaveGrad",
        "yGrad, repeats, axis: int, out",
        repeat_interleave_grad,
        in_float32=True,
    ),
    op(
        "UnfoldGrad",
        "gradOut, inputSizes: int[], dim: int, size: int, step: int, gradIn: Out",
        "torch.unfold_backward",
        in_float32=True,
    ),
    op("Sleep", "cycles: int[]", "None", ignored={"cycles": "simulated time has no meaning"}),
]
