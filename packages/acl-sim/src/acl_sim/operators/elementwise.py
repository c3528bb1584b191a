"""Arithmetic, comparison and logic on each element."""

from acl_sim.operators.row.facts import FAMILIES
from acl_sim.operators.signature import Kernels, Operator, op

# ATen has each under the same name, in lower case.
UNARY = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Erfinv Exp Exp2 Expm1 Floor Frac
    IsFinite IsNegInf IsPosInf Log Log10 Log1p Log2 Neg Reciprocal Round Rsqrt Sign Signbit Sin Sinc
    Sinh Sqrt Tan Tanh Trunc
"""
# The aclnn names for a tensor and for a scalar as the second operand, then ATen's.
BINARY = [
    ("FloorDivide", "FloorDivides", "floor_divide"),
    ("FmodTensor", "FmodScalar", "fmod"),
    ("RemainderTensorTensor", "RemainderTensorScalar", "remainder"),
    ("PowTensorTensor", "PowTensorScalar", "pow"),
    ("EqTensor", "EqScalar", "eq"),
    ("NeTensor", "NeScalar", "ne"),
    ("LtTensor", "LtScalar", "lt"),
    ("LeTensor", "LeScalar", "le"),
    ("GtTensor", "GtScalar", "gt"),
    ("GeTensor", "GeScalar", "ge"),
    ("BitwiseAndTensor", "BitwiseAndScalar", "bitwise_and"),
    ("BitwiseOrTensor", "BitwiseOrScalar", "bitwise_or"),
    ("BitwiseXorTensor", "BitwiseXorScalar", "bitwise_xor"),
    ("LeftShift", "LeftShifts", "bitwise_left_shift"),
    ("ClampMinTensor", "ClampMin", "clamp_min"),
    ("ClampMaxTensor", "ClampMax", "clamp_max"),
    ("XLogYTensor", "XLogYScalarOther", "xlogy"),
]
TENSORS_ONLY = {
    "Atan2": "atan2",
    "Complex": "complex",
    "Gcd": "gcd",
    "LogAddExp": "logaddexp",
    "LogAddExp2": "logaddexp2",
    "LogicalAnd": "logical_and",
    "LogicalOr": "logical_or",
    "LogicalXor": "logical_xor",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Polar": "polar",
    "RightShift": "bitwise_right_shift",
}
ROUNDED_DIVISION = 'torch.div(x, other, rounding_mode="trunc" if mode == 1 else "floor")'
OPERANDS = ("Tensor", "Scalar")
# torch_npu calls no in-place form of these.
OUT_OF_PLACE = """
    Abs BitwiseOrScalar BitwiseOrTensor ClampMin Complex Gcd IsFinite IsNegInf IsPosInf LeftShift
    LeftShifts LogAddExp LogAddExp2 LogicalXor Maximum Minimum Neg Polar RightShift Round
    Sign Signbit Trunc XLogYTensor
"""
# From ops-math's op_api sources: aclnn_add.cpp, aclnn_sub.cpp, aclnn_rsub.cpp and their kin.
AXPY = dict.fromkeys(FAMILIES, ("float32", "float16", "int32"))
FLOATS = ("float32", "float16", "bfloat16")
SUB_ON_950 = (*FLOATS, "int8", "int32", "int64")
PROMOTING = Kernels(promotes=True)
PROMOTING_VIEWS = Kernels(promotes=True, takes_views=["950"])
ADD = Kernels(
    promotes=True, takes_views=["950"], axpy={**AXPY, "950": (*SUB_ON_950, "uint8", "bool")}
)
SUB = Kernels(promotes=True, axpy={**dict.fromkeys(FAMILIES, FLOATS), "950": SUB_ON_950})
RSUB = Kernels(promotes=True, axpy={"950": SUB_ON_950})
ADD_V3 = Kernels(promotes=True, axpy=AXPY)
KERNELS = {
    "Add": ADD,
    "Adds": ADD,
    "Sub": SUB,
    "Subs": SUB,
    "Mul": PROMOTING_VIEWS,
    "Div": PROMOTING_VIEWS,
}


def both_forms(name: str, signature: str, body: str) -> list[Operator]:
    in_place = name not in OUT_OF_PLACE.split()
    return op(name, signature, body, in_place=in_place, kernels=KERNELS.get(name, PROMOTING))


ROWS = [
    *(both_forms(name, "x, out", f"torch.{name.lower()}") for name in UNARY.split()),
    *(
        both_forms(name, f"x, other: {kind}, out", f"torch.{aten}")
        for *names, aten in BINARY
        for name, kind in zip(names, OPERANDS, strict=True)
    ),
    *(both_forms(name, "x, other, out", f"torch.{aten}") for name, aten in TENSORS_ONLY.items()),
    both_forms("Add", "x, y, alpha: Scalar, out", "torch.add(x, y, alpha=alpha, out=out)"),
    both_forms("Adds", "x, y: Scalar, alpha: Scalar, out", "torch.add"),
    both_forms("Sub", "x, y, alpha: Scalar, out", "torch.sub(x, y, alpha=alpha, out=out)"),
    both_forms("Subs", "x, y: Scalar, alpha: Scalar, out", "torch.sub"),
    both_forms("Mul", "x, y, out", "torch.mul(x, y, out=out)"),
    both_forms("Muls", "x, y: Scalar, out", "torch.mul"),
    both_forms("Div", "x, y, out", "torch.div(x, y, out=out)"),
    both_forms("Divs", "x, y: Scalar, out", "torch.div"),
    op("Rsub", "x, y, alpha: Scalar, out", "torch.rsub(x, y, alpha=alpha)", kernels=RSUB),
    op("Rsubs", "x, y: Scalar, alpha: Scalar, out", "torch.rsub", kernels=RSUB),
    op(
        "AddV3",
        "x: Scalar, other, alpha: Scalar, out",
        "torch.add(torch.mul(other, alpha), x)",
        kernels=ADD_V3,
    ),
    op("DivMod", "x, other, mode: int32, out", ROUNDED_DIVISION, in_place=True),
    op("DivMods", "x, other: Scalar, mode: int32, out", ROUNDED_DIVISION, in_place=True),
    op("PowScalarTensor", "x: Scalar, other, out", "torch.pow"),
    op("RemainderScalarTensor", "x: Scalar, other, out", "torch.remainder"),
    op("XLogYScalarSelf", "x: Scalar, other, out", "torch.xlogy"),
    op("AngleV2", "x, out", "torch.angle"),
    op("BitwiseNot", "x, out", "torch.bitwise_not"),
    op("LogicalNot", "x, out", "torch.logical_not", in_place=True),
    op("Logit", "x, eps: double, out", "torch.logit"),
    op("LogitGrad", "x, gradient, eps: double, out", "torch.logit_backward(gradient, x, eps)"),
    op("RoundDecimals", "x, places: int, out", "torch.round(x, decimals=places)", in_place=True),
    op("Addcmul", "x, a, b, v: Scalar, out", "torch.addcmul(x, a, b, value=v)", in_place=True),
    op("Addcdiv", "x, a, b, v: Scalar, out", "torch.addcdiv(x, a, b, value=v)", in_place=True),
    op("Lerp", "x, end, weight, out", "torch.lerp", in_place=True),
    op("Lerps", "x, end, weight: Scalar, out", "torch.lerp", in_place=True),
    op("Clamp", "x, low: Scalar?, high: Scalar?, out", "torch.clamp"),
    op("ClampTensor", "x, low: Tensor?, high: Tensor?, out", "torch.clamp"),
    op("NanToNum", "x, nan: float, up: float, down: float, out", "torch.nan_to_num", in_place=True),
    op("IsClose", "x, other, rtol: double, atol: double, nans: bool, out", "torch.isclose"),
    op("SWhere", "condition, x, other, out", "torch.where"),
]
