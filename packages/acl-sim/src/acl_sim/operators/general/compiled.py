"""The compiled operators, which `jit_compile=True` and private formats select in place of aclnn."""

from __future__ import annotations

from acl_sim.operators.general.random import uniform
from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.signature import aclop, ints

# ATen has each under the same name, in lower case.
UNARY = "Abs Ceil Floor IsFinite Neg Reciprocal Relu Sign Square Trunc"
REAL_UNARY = """
    Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Gelu Log1p Rsqrt Sigmoid Sin Sinh Sqrt
    Tan Tanh
"""
BINARY = {
    "Add": "add",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Dot": "dot",
    "Equal": "eq",
    "FloorDiv": "floor_divide",
    "FloorMod": "remainder",
    "Greater": "gt",
    "GreaterEqual": "ge",
    "Less": "lt",
    "LessEqual": "le",
    "LogicalAnd": "logical_and",
    "LogicalOr": "logical_or",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Mod": "fmod",
    "Mul": "mul",
    "NotEqual": "ne",
    "Pow": "pow",
    "RealDiv": "div",
    "Sub": "sub",
}
REDUCTIONS = {
    "All": "all",
    "Any": "any",
    "Max": "amax",
    "Mean": "mean",
    "Min": "amin",
    "Sum": "sum",
}
CONVOLUTION = "strides: int[], pads: int[], dilations: int[], groups: int, data_format: str, out"
STATELESS = "shape, key, counter, alg, dtype: int, out"
SLICE_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask")


def from_output(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "the output's shape and type say the same")


OF_STATELESS = {**from_output("shape", "dtype"), "alg": "the values are not a card's anyway"}
COUNT = {"N": "the number of inputs says the same"}
STRIDES = {"indexed_strides": "the tensor's shape says the same"}


def has_real_result(out: Tensor) -> None:
    """torch_npu gives the result an integer input's type, which could only hold a wrong answer."""
    if not out.is_floating_point():
        sim.not_modelled("an integer result")


def is_padded_evenly(pads: list[int]) -> None:
    if pads[::2] != pads[1::2]:
        sim.not_modelled(f"the pads {pads}")


def product(a: Tensor, b: Tensor, bias: Tensor | None, turn_a: bool, turn_b: bool) -> Tensor:
    result = torch.matmul(a.mT if turn_a else a, b.mT if turn_b else b)
    return result if bias is None else result + bias


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    groups: int,
) -> Tensor:
    return torch.conv2d(x, weight, bias, strides[2:], pads[::2], dilations[2:], max(groups, 1))


def conv2d_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    groups: int,
) -> tuple[Tensor, Tensor, Tensor]:
    return aten.convolution_backward(
        gradient,
        x,
        weight,
        None,
        strides[2:],
        pads[::2],
        dilations[2:],
        False,
        [0, 0],
        max(groups, 1),
        [True, True, False],
    )


def by_axis(indexed: Tensor, indices: list[Tensor]) -> list[Tensor | None]:
    """`indexed` has a 1 for each axis that takes the next of the indices."""
    result: list[Tensor | None] = []
    for flag in ints(indexed):
        result.append(indices.pop(0) if flag else None)
    return result


def swapped(pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    return pair[1], pair[0]


def slice_of(x: Tensor, starts: Tensor, sizes: Tensor) -> Tensor:
    for axis, size in enumerate(ints(sizes)):
        x = x.narrow(axis, int(starts[axis]), size)
    return x


def strided_slice(
    x: Tensor, starts: Tensor, ends: Tensor, steps: Tensor, shrink_axis_mask: int
) -> Tensor:
    for axis, step in enumerate(ints(steps)):
        if shrink_axis_mask >> axis & 1:
            x = x.narrow(axis, int(starts[axis]), 1)
        else:
            x = aten.slice(x, axis, int(starts[axis]), int(ends[axis]), step)
    return x


def unique_with_counts(x: Tensor, axis: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    values, found, counts = aten.unique_dim(x, int(axis), True, True, True)
    return values, found, counts, found


def axes_are_modelled(x: Tensor, axes: Tensor, out: Tensor) -> None:
    """No axes mean no reduction. torch_npu's `amax()` passes none, and yet expects one value."""
    if axes.numel() == 0 and out.numel() != x.numel():
        sim.not_modelled("no axes, and an output smaller than x")


ROWS = [
    *(aclop(name, "x, out", f"torch.{name.lower()}") for name in UNARY.split()),
    *(
        aclop(name, "x, out", f"torch.{name.lower()}", rules=[has_real_result])
        for name in REAL_UNARY.split()
    ),
    aclop("Atan2", "x, other, out", "torch.atan2", rules=[has_real_result]),
    *(aclop(name, "x, other, out", f"torch.{aten}") for name, aten in BINARY.items()),
    *(
        aclop(
            f"Reduce{name}",
            "x, axes, keep_dims: bool, out",
            f"torch.{aten}(x, ints(axes), keep_dims) if axes.numel() else x",
            rules=[axes_are_modelled],
        )
        for name, aten in REDUCTIONS.items()
    ),
    *(
        aclop(
            f"Arg{name}WithValue",
            "x, dimension: int, keep_dims: bool, indices: Out, out",
            f"swapped(torch.{name.lower()}(x, dimension, keep_dims))",
            uses=[swapped],
        )
        for name in ("Max", "Min")
    ),
    aclop("ArgMaxV2", "x, axis, keep_dims: bool, out", "x.argmax(int(axis), keep_dims)"),
    aclop("TensorEqual", "x, other, out", "torch.full([1], int(torch.equal(x, other)))"),
    aclop("Cumsum", "x, axis, out", "x.cumsum(int(axis))"),
    aclop("Invert", "x, out", "torch.bitwise_not"),
    aclop("LogicalNot", "x, out", "torch.logical_not"),
    aclop("Round", "x, decimals: int, out", "torch.round(x.double(), decimals=decimals)"),
    aclop(
        "Log",
        "x, base: float, scale: float, shift: float, out",
        "torch.log(x * scale + shift) / (1.0 if base == -1.0 else torch.log(base))",
        rules=[has_real_result],
    ),
    aclop("Swish", "x, scale: float, out", "x * torch.sigmoid(x * scale)"),
    aclop("AxpyV2", "x, other, alpha, out", "x + other * alpha"),
    aclop("Addcmul", "x, a, b, value, out", "x + a * b * value"),
    aclop("Addcdiv", "x, a, b, value, out", "x + a / b * value"),
    aclop("Lerp", "x, end, weight, out", "torch.lerp"),
    aclop("ClipByValue", "x, low, high, out", "torch.clamp"),
    aclop("ClipByValueV2", "x, low, high, out", "torch.clamp"),
    aclop("IsClose", "x, other, rtol: float, atol: float, equal_nan: bool, out", "torch.isclose"),
    aclop("Select", "condition, x, other, out", "torch.where"),
    aclop("MaskedFill", "x, mask, value, out", "torch.where(mask, value, x)"),
    aclop("ReluGrad", "gradient, x, out", "torch.threshold_backward(gradient, x, 0)"),
    aclop("SiluGrad", "gradient, x, out", "torch.silu_backward"),
    aclop(
        "GeluGrad",
        "gradient, x, y, out",
        "torch.gelu_backward",
        ignored={"y": "the gradient computes it anew"},
    ),
    aclop("SigmoidGrad", "output, gradient, out", "torch.sigmoid_backward(gradient, output)"),
    aclop("TanhGrad", "output, gradient, out", "torch.tanh_backward(gradient, output)"),
    aclop("SoftmaxV2", "x, axes: int[], out", "torch.softmax(x, axes[0], out.dtype)"),
    aclop("LogSoftmaxV2", "x, axes: int[], out", "torch.log_softmax(x, axes[0], out.dtype)"),
    aclop(
        "SoftmaxGrad",
        "output, gradient, axes: int[], out",
        "torch._softmax_backward_data(gradient, output, axes[0], output.dtype)",
    ),
    aclop(
        "LogSoftmaxGrad",
        "gradient, output, axis: int[], out",
        "torch._log_softmax_backward_data(gradient, output, axis[0], output.dtype)",
    ),
    *(
        aclop(
            name,
            f"a, b, bias: Tensor?, {turn}_x1: bool, {turn}_x2: bool, out",
            f"product(a, b, bias, {turn}_x1, {turn}_x2)",
            uses=[product],
            in_float32=True,
        )
        for name, turn in [("MatMul", "transpose"), ("BatchMatMul", "adj")]
    ),
    aclop(
        "Conv2D",
        f"x, weight, bias: Tensor?, {CONVOLUTION}",
        conv2d,
        in_float32=True,
        rules=[is_padded_evenly],
        only={"data_format": ["NCHW"]},
    ),
    aclop(
        "Conv2DBackpropInput",
        f"sizes, weight, gradient, {CONVOLUTION}",
        "conv2d_backward(gradient, out, weight, strides, pads, dilations, groups)[0]",
        uses=[conv2d_backward],
        in_float32=True,
        rules=[is_padded_evenly],
        only={"data_format": ["NCHW"]},
        ignored=from_output("sizes"),
    ),
    aclop(
        "Conv2DBackpropFilter",
        f"x, sizes, gradient, {CONVOLUTION}",
        "conv2d_backward(gradient, x, out, strides, pads, dilations, groups)[1]",
        uses=[conv2d_backward],
        in_float32=True,
        rules=[is_padded_evenly],
        only={"data_format": ["NCHW"]},
        ignored=from_output("sizes"),
    ),
    # The bridge has already made the views that these two describe.
    aclop("AsStrided", "x, out", "x"),
    aclop("ViewCopy", "x, out", "x"),
    aclop("Cast", "x, dst_type: int, out", "x.to(out.dtype)", ignored=from_output("dst_type")),
    aclop("Fill", "dims, value, out", "out.fill_(value.reshape([]))", ignored=from_output("dims")),
    aclop("ZerosLike", "x, out", "out.zero_()", ignored=from_output("x")),
    aclop("OnesLike", "x, out", "out.fill_(1)", ignored=from_output("x")),
    aclop(
        "Range",
        "start, limit, step, out",
        "torch.arange(out.numel()).double() * step + start",
        ignored=from_output("limit"),
    ),
    aclop("BroadcastTo", "x, sizes, out", "x.expand(ints(sizes))"),
    aclop("Transpose", "x, order, out", "x.permute(ints(order))"),
    aclop("Tile", "x, repeats, out", "x.repeat(ints(repeats))"),
    aclop("Tril", "x, diagonal: int, out", "torch.tril"),
    aclop("Triu", "x, diagonal: int, out", "torch.triu"),
    aclop("ReverseV2", "x, axes, out", "x.flip(ints(axes))"),
    aclop("ConcatD", "x: Tensor[], concat_dim: int, N: int, out", "torch.cat", ignored=COUNT),
    aclop("Pack", "x: Tensor[], axis: int, N: int, out", "torch.stack", ignored=COUNT),
    aclop("Slice", "x, starts, sizes, out", slice_of),
    aclop(
        "StridedSlice",
        "x, starts, ends, steps, begin_mask: int, end_mask: int, ellipsis_mask: int,"
        "new_axis_mask: int, shrink_axis_mask: int, out",
        strided_slice,
        only=dict.fromkeys(SLICE_MASKS, (0,)),
    ),
    aclop(
        "GatherV2",
        "x, index, axis, batch_dims: int, out",
        "x.index_select(int(axis), index.long().flatten())",
        only={"batch_dims": [0]},
    ),
    aclop("GatherElements", "x, index, dim: int, out", "torch.gather(x, dim, index.long())"),
    aclop(
        "Index",
        "x, indexed, indexed_strides, indices: Tensor[], out",
        "torch.index(x, by_axis(indexed, indices))",
        uses=[by_axis],
        ignored=STRIDES,
    ),
    aclop(
        "IndexPutV2",
        "x, values, indexed, indexed_strides, indices: Tensor[], accumulate: bool, out",
        "torch.index_put(x, by_axis(indexed, indices), values, accumulate)",
        uses=[by_axis],
        ignored=STRIDES,
    ),
    aclop("MaskedSelect", "x, mask, out", "torch.masked_select", sets_shapes=True),
    aclop(
        "NonZero",
        "x, transpose: bool, out",
        "torch.nonzero(x).t() if transpose else torch.nonzero(x)",
        sets_shapes=True,
    ),
    aclop(
        "UniqueWithCountsExt2",
        "x, axis, sorted: bool, return_inverse: bool, out, places: Out, sizes: Out, inverse: Out",
        unique_with_counts,
        ignored=dict.fromkeys(["sorted", "return_inverse"], "both are always done"),
        sets_shapes=True,
    ),
    aclop(
        "StatelessRandomNormalV2",
        STATELESS,
        "sim.normal(out.size(), ints(key)[0], ints(counter)[-1])",
        ignored=OF_STATELESS,
    ),
    aclop(
        "StatelessRandomUniformV2",
        STATELESS,
        "uniform(out, 0.0, 1.0, ints(key)[0], ints(counter)[-1])",
        uses=[uniform],
        ignored=OF_STATELESS,
    ),
]
