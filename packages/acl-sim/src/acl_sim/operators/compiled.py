"""The compiled operators, which `jit_compile=True` and private formats select in place of aclnn."""

from acl_sim.operators.random import DRAWS
from acl_sim.operators.signature import aclop

# ATen has each under the same name, in lower case.
UNARY = "Abs Ceil Floor IsFinite Neg Reciprocal Relu Sign Square Trunc"
REAL_UNARY = """
    Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Gelu Log1p Rsqrt Sigmoid Sin Sinh Sqrt
    Tan Tanh
"""
# torch_npu gives the result an integer input's type, which could only hold a wrong answer.
REAL = 'assert out.is_floating_point(), "an integer result is not modelled"\nreturn'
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
PRODUCT = """
def product(a: Tensor, b: Tensor, bias: Optional[Tensor], turn_a: bool, turn_b: bool):
    result = torch.matmul(a.mT if turn_a else a, b.mT if turn_b else b)
    return result if bias is None else result + bias
"""
CONVOLUTION = "strides: int[], pads: int[], dilations: int[], groups: int, data_format: str, out"
GEOMETRY = """
assert data_format == "NCHW" and pads[::2] == pads[1::2], "this padding or layout is not modelled"
stride, padding, dilation, groups = strides[2:], pads[::2], dilations[2:], max(groups, 1)
"""
CONVOLUTION_BACKWARD = """
return torch.convolution_backward(
    gradient, {}, None, stride, padding, dilation, False, [0, 0], groups, [{}, False])[{}]
"""
# `indexed` has a 1 for each axis that takes the next of the indices.
BY_AXIS = """
def by_axis(indexed: Tensor, indices: List[Tensor]):
    result: List[Optional[Tensor]] = []
    for flag in ints(indexed):
        result.append(indices.pop(0) if flag else None)
    return result
"""
STATELESS = "sizes, key, counter, _algorithm, _dtype: int, out"

ROWS = [
    *(aclop(name, "x, out", f"torch.{name.lower()}") for name in UNARY.split()),
    *(aclop(name, "x, out", f"{REAL} torch.{name.lower()}(x)") for name in REAL_UNARY.split()),
    aclop("Atan2", "x, other, out", f"{REAL} x.atan2(other)"),
    *(aclop(name, "x, other, out", f"torch.{aten}") for name, aten in BINARY.items()),
    *(
        aclop(
            f"Reduce{name}",
            "x, axes, keep_dims: bool, out",
            f"torch.{aten}(x, ints(axes), keep_dims) if axes.numel() else x",
        )
        for name, aten in REDUCTIONS.items()
    ),
    *(
        aclop(
            f"Arg{name}WithValue",
            "x, dimension: int, keep_dims: bool, indices: Out, out",
            f"""
            values, places = torch.{name.lower()}(x, dimension, keep_dims)
            return places, values
            """,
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
        f"{REAL} torch.log(x * scale + shift) / (1.0 if base == -1.0 else torch.log(base))",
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
    aclop("GeluGrad", "gradient, x, _output, out", "torch.gelu_backward"),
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
            uses=PRODUCT,
        )
        for name, turn in [("MatMul", "transpose"), ("BatchMatMul", "adj")]
    ),
    aclop(
        "Conv2D",
        f"x, weight, bias: Tensor?, {CONVOLUTION}",
        GEOMETRY + "return torch.conv2d(x, weight, bias, stride, padding, dilation, groups)",
    ),
    aclop(
        "Conv2DBackpropInput",
        f"_sizes, weight, gradient, {CONVOLUTION}",
        GEOMETRY + CONVOLUTION_BACKWARD.format("out, weight", "True, False", 0),
    ),
    aclop(
        "Conv2DBackpropFilter",
        f"x, _sizes, gradient, {CONVOLUTION}",
        GEOMETRY + CONVOLUTION_BACKWARD.format("x, out", "False, True", 1),
    ),
    # The bridge has already made the views that these two describe.
    aclop("AsStrided", "x, out", "x"),
    aclop("ViewCopy", "x, out", "x"),
    aclop("Cast", "x, _dst_type: int, out", "x"),
    aclop("Fill", "_sizes, value, out", "out.fill_(value.reshape([]))"),
    aclop("ZerosLike", "_x, out", "out.zero_()"),
    aclop("OnesLike", "_x, out", "out.fill_(1)"),
    aclop("Range", "start, _end, step, out", "torch.arange(out.numel()).double() * step + start"),
    aclop("BroadcastTo", "x, sizes, out", "x.expand(ints(sizes))"),
    aclop("Transpose", "x, order, out", "x.permute(ints(order))"),
    aclop("Tile", "x, repeats, out", "x.repeat(ints(repeats))"),
    aclop("Tril", "x, diagonal: int, out", "torch.tril"),
    aclop("Triu", "x, diagonal: int, out", "torch.triu"),
    aclop("ReverseV2", "x, axes, out", "x.flip(ints(axes))"),
    aclop("ConcatD", "x: Tensor[], concat_dim: int, _N: int, out", "torch.cat"),
    aclop("Pack", "x: Tensor[], axis: int, _N: int, out", "torch.stack"),
    aclop(
        "Slice",
        "x, starts, sizes, out",
        """
        for axis, size in enumerate(ints(sizes)):
            x = x.narrow(axis, int(starts[axis]), size)
        return x
        """,
    ),
    aclop(
        "StridedSlice",
        "x, starts, ends, steps, begin_mask: int, end_mask: int, ellipsis_mask: int,"
        "new_axis_mask: int, shrink_axis_mask: int, out",
        """
        masks = [begin_mask, end_mask, ellipsis_mask, new_axis_mask]
        assert not any(masks), "a mask of axes is not modelled"
        for axis, step in enumerate(ints(steps)):
            if shrink_axis_mask >> axis & 1:
                x = x.narrow(axis, int(starts[axis]), 1)
            else:
                x = torch.slice(x, axis, int(starts[axis]), int(ends[axis]), step)
        return x
        """,
    ),
    aclop(
        "GatherV2",
        "x, index, axis, batch_dims: int, out",
        """
        assert batch_dims == 0, "a batched index is not modelled"
        return x.index_select(int(axis), index.long().flatten())
        """,
    ),
    aclop("GatherElements", "x, index, dim: int, out", "torch.gather(x, dim, index.long())"),
    aclop(
        "Index",
        "x, indexed, _strides, indices: Tensor[], out",
        "torch.index(x, by_axis(indexed, indices))",
        uses=BY_AXIS,
    ),
    aclop(
        "IndexPutV2",
        "x, values, indexed, _strides, indices: Tensor[], accumulate: bool, out",
        "torch.index_put(x, by_axis(indexed, indices), values, accumulate)",
        uses=BY_AXIS,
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
        "x, axis, _sorted: bool, _return_inverse: bool, out, places: Out, sizes: Out, inverse: Out",
        """
        values, found, counts = torch.unique_dim(x, int(axis), True, True, True)
        return values, found, counts, found
        """,
        sets_shapes=True,
    ),
    aclop(
        "StatelessRandomNormalV2",
        STATELESS,
        "sim.normal(out.size(), ints(key)[0], ints(counter)[-1])",
    ),
    aclop(
        "StatelessRandomUniformV2",
        STATELESS,
        "uniform(out, 0.0, 1.0, ints(key)[0], ints(counter)[-1])",
        uses=DRAWS,
    ),
]
