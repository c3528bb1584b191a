"""Operators that compute each element on its own."""

from acl_sim.operators.signature import op

# The aclnn name, then ATen's.
UNARY = {
    "Abs": "abs",
    "Cos": "cos",
    "Exp": "exp",
    "Log": "log",
    "Neg": "neg",
    "Reciprocal": "reciprocal",
    "Relu": "relu",
    "Rsqrt": "rsqrt",
    "Sigmoid": "sigmoid",
    "Sin": "sin",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}
# The aclnn names for a tensor and for a scalar as the second operand, then ATen's.
BINARY = [
    ("Mul", "Muls", "mul"),
    ("Div", "Divs", "div"),
    ("PowTensorTensor", "PowTensorScalar", "pow"),
    ("EqTensor", "EqScalar", "eq"),
    ("NeTensor", "NeScalar", "ne"),
    ("LtTensor", "LtScalar", "lt"),
    ("LeTensor", "LeScalar", "le"),
    ("GtTensor", "GtScalar", "gt"),
    ("GeTensor", "GeScalar", "ge"),
    ("RemainderTensorTensor", "RemainderTensorScalar", "remainder"),
]
SCALED = [("Add", "Adds", "add"), ("Sub", "Subs", "sub"), ("Rsub", "Rsubs", "rsub")]

ROWS = [
    *(op(name, "x, out", f"torch.{aten}(x)", in_place=True) for name, aten in UNARY.items()),
    *(
        op(name, f"x, other: {kind}, out", f"torch.{aten}(x, other)", in_place=True)
        for *names, aten in BINARY
        for name, kind in zip(names, ("Tensor", "Scalar"), strict=True)
    ),
    *(
        op(
            name,
            f"x, other: {kind}, alpha: Scalar, out",
            f"torch.{aten}(x, other, alpha=alpha)",
            in_place=True,
        )
        for *names, aten in SCALED
        for name, kind in zip(names, ("Tensor", "Scalar"), strict=True)
    ),
    op("AddV3", "x: Scalar, other, alpha: Scalar, out", "torch.add(torch.mul(other, alpha), x)"),
    op("Addcmul", "x, a, b, v: Scalar, out", "torch.addcmul(x, a, b, value=v)", in_place=True),
    op("Addcdiv", "x, a, b, v: Scalar, out", "torch.addcdiv(x, a, b, value=v)", in_place=True),
    op("Lerp", "x, end, weight, out", "torch.lerp(x, end, weight)", in_place=True),
    op("Lerps", "x, end, weight: Scalar, out", "torch.lerp(x, end, weight)", in_place=True),
    op("Clamp", "x, low: Scalar?, high: Scalar?, out", "torch.clamp(x, low, high)"),
    op("Maximum", "x, other, out", "torch.maximum(x, other)"),
    op("Minimum", "x, other, out", "torch.minimum(x, other)"),
    op("SWhere", "condition, x, other, out", "torch.where(condition, x, other)"),
]
