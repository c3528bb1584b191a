"""Arithmetic, comparison and logic on each element."""

from __future__ import annotations

from acl_sim.operators.row.facts import FAMILIES
from acl_sim.operators.row.language import Scalar, Tensor, sim, torch
from acl_sim.operators.signature import Kernels, op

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


def rounding(mode: int) -> str | None:
    if mode == 0:
        return None
    return "trunc" if mode == 1 else "floor"


def muls(self: Tensor, other: Scalar, out: Tensor | None = None) -> Tensor:
    """Before the 950, aclnn_mul.cpp casts the product to any type without a check."""
    product, target = torch.mul(self, other), self if out is None else out
    if torch.can_cast(product.dtype, target.dtype) or sim.chip() == "950":
        return product
    types = f"{sim.dtype(product)} product to {sim.dtype(target)}"
    sim.warn(f"aclnnMuls truncates its {types}, as a card does. The CPU would raise an error")
    return product.to(target.dtype)


ROWS = [
    op("Abs", "self, out", "torch.abs"),
    op("Acos", "input, out", "torch.acos", in_place=True),
    op("Acosh", "self, out", "torch.acosh", in_place=True),
    op("Asin", "self, out", "torch.asin", in_place=True),
    op("Asinh", "input, out", "torch.asinh", in_place=True),
    op("Atan", "input, out", "torch.atan", in_place=True),
    op("Atanh", "input, out", "torch.atanh", in_place=True),
    op("Ceil", "self, out", "torch.ceil", in_place=True),
    op("Cos", "input, out", "torch.cos", in_place=True),
    op("Cosh", "self, out", "torch.cosh", in_place=True),
    op("Erf", "self, out", "torch.erf", in_place=True),
    op("Erfc", "self, out", "torch.erfc", in_place=True),
    op("Erfinv", "self, out", "torch.erfinv", in_place=True),
    op("Exp", "self, out", "torch.exp", in_place=True),
    op("Exp2", "self, out", "torch.exp2", in_place=True),
    op("Expm1", "self, out", "torch.expm1", in_place=True),
    op("Floor", "self, out", "torch.floor", in_place=True),
    op("Frac", "input, out", "torch.frac", in_place=True),
    op("IsFinite", "self, out", "torch.isfinite"),
    op("IsNegInf", "self, out", "torch.isneginf"),
    op("IsPosInf", "self, out", "torch.isposinf"),
    op("Log", "self, out", "torch.log", in_place=True),
    op("Log10", "self, out", "torch.log10", in_place=True),
    op("Log1p", "self, out", "torch.log1p", in_place=True),
    op("Log2", "self, out", "torch.log2", in_place=True),
    op("Neg", "self, out", "torch.neg"),
    op("Reciprocal", "self, out", "torch.reciprocal", in_place=True),
    op("Round", "self, out", "torch.round"),
    op("Rsqrt", "self, out", "torch.rsqrt", in_place=True),
    op("Sign", "self, result: Out", "torch.sgn"),
    op("Signbit", "self, out", "torch.signbit"),
    op("Sin", "self, out", "torch.sin", in_place=True),
    op("Sinc", "self, out", "torch.sinc", in_place=True),
    op("Sinh", "self, out", "torch.sinh", in_place=True),
    op("Sqrt", "self, out", "torch.sqrt", in_place=True),
    op("Tan", "self, out", "torch.tan", in_place=True),
    op("Tanh", "self, out", "torch.tanh", in_place=True),
    op("Trunc", "self, out", "torch.trunc"),
    op("FloorDivide", "self, other, out", "torch.floor_divide", in_place=True, kernels=PROMOTING),
    op("FloorDivides", "self, other: Scalar, out", "torch.floor_divide", in_place=True),
    op("FmodTensor", "self, other, out", "torch.fmod", in_place=True, kernels=PROMOTING),
    op("FmodScalar", "self, other: Scalar, out", "torch.fmod", in_place=True),
    op(
        "RemainderTensorTensor",
        "self, other, out",
        "torch.remainder",
        in_place=True,
        kernels=PROMOTING,
    ),
    op("RemainderTensorScalar", "self, other: Scalar, out", "torch.remainder", in_place=True),
    op("PowTensorTensor", "self, exponent, out", "torch.pow", in_place=True, kernels=PROMOTING),
    op("PowTensorScalar", "self, exponent: Scalar, out", "torch.pow", in_place=True),
    op("EqTensor", "self, other, out", "torch.eq", in_place=True, kernels=PROMOTING),
    op("EqScalar", "self, other: Scalar, out", "torch.eq", in_place=True),
    op("NeTensor", "self, other, out", "torch.ne", in_place=True, kernels=PROMOTING),
    op("NeScalar", "self, other: Scalar, out", "torch.ne", in_place=True),
    op("LtTensor", "self, other, out", "torch.lt", in_place=True, kernels=PROMOTING),
    op("LtScalar", "self, other: Scalar, out", "torch.lt", in_place=True),
    op("LeTensor", "self, other, out", "torch.le", in_place=True, kernels=PROMOTING),
    op("LeScalar", "self, other: Scalar, out", "torch.le", in_place=True),
    op("GtTensor", "self, other, out", "torch.gt", in_place=True, kernels=PROMOTING),
    op("GtScalar", "self, other: Scalar, out", "torch.gt", in_place=True),
    op("GeTensor", "self, other, out", "torch.ge", in_place=True, kernels=PROMOTING),
    op("GeScalar", "self, other: Scalar, out", "torch.ge", in_place=True),
    op(
        "BitwiseAndTensor",
        "self, other, out",
        "torch.bitwise_and",
        in_place=True,
        kernels=PROMOTING,
    ),
    op("BitwiseAndScalar", "self, other: Scalar, out", "torch.bitwise_and", in_place=True),
    op("BitwiseOrTensor", "self, other, out", "torch.bitwise_or", kernels=PROMOTING),
    op("BitwiseOrScalar", "self, other: Scalar, out", "torch.bitwise_or"),
    op(
        "BitwiseXorTensor",
        "self, other, out",
        "torch.bitwise_xor",
        in_place=True,
        kernels=PROMOTING,
    ),
    op("BitwiseXorScalar", "self, other: Scalar, out", "torch.bitwise_xor", in_place=True),
    op("LeftShift", "self, shiftBits, out", "torch.bitwise_left_shift", kernels=PROMOTING),
    op("LeftShifts", "self, shiftBits: Scalar, out", "torch.bitwise_left_shift"),
    op(
        "ClampMinTensor",
        "self, clipValueMin, out",
        "torch.clamp_min",
        in_place=True,
        kernels=PROMOTING,
    ),
    op("ClampMin", "self, clipValueMin: Scalar, out", "torch.clamp_min"),
    op("ClampMaxTensor", "self, max, out", "torch.clamp_max", in_place=True, kernels=PROMOTING),
    op("ClampMax", "self, clipValueMax: Scalar, out", "torch.clamp_max", in_place=True),
    op("XLogYTensor", "self, other, out", "torch.xlogy", kernels=PROMOTING),
    op("XLogYScalarOther", "self, other: Scalar, out", "torch.xlogy", in_place=True),
    op("Atan2", "self, other, out", "torch.atan2", in_place=True, kernels=PROMOTING),
    op("Complex", "real, imag, out", "torch.complex", kernels=PROMOTING),
    op("Gcd", "self, other, out", "torch.gcd", kernels=PROMOTING),
    op("LogAddExp", "self, other, out", "torch.logaddexp", kernels=PROMOTING),
    op("LogAddExp2", "self, other, out", "torch.logaddexp2", kernels=PROMOTING),
    op("LogicalAnd", "self, other, out", "torch.logical_and", in_place=True, kernels=PROMOTING),
    op("LogicalOr", "self, other, out", "torch.logical_or", in_place=True, kernels=PROMOTING),
    op("LogicalXor", "self, other, out", "torch.logical_xor", kernels=PROMOTING),
    op("Maximum", "self, other, out", "torch.maximum", kernels=PROMOTING),
    op("Minimum", "self, other, out", "torch.minimum", kernels=PROMOTING),
    op("Polar", "input, angle, out", "torch.polar", in_float32=True, kernels=PROMOTING),
    op("RightShift", "input, shiftBits, out", "torch.bitwise_right_shift", kernels=PROMOTING),
    op(
        "Add",
        "self, other, alpha: Scalar, out",
        "torch.add(self, other, alpha=alpha, out=out)",
        in_place=True,
        kernels=ADD,
    ),
    op("Adds", "self, other: Scalar, alpha: Scalar, out", "torch.add", in_place=True, kernels=ADD),
    op(
        "Sub",
        "self, other, alpha: Scalar, out",
        "torch.sub(self, other, alpha=alpha, out=out)",
        in_place=True,
        kernels=SUB,
    ),
    op("Subs", "self, other: Scalar, alpha: Scalar, out", "torch.sub", in_place=True, kernels=SUB),
    op(
        "Mul",
        "self, other, out",
        "torch.mul(self, other, out=out)",
        in_place=True,
        kernels=PROMOTING_VIEWS,
    ),
    op("Muls", "self, other: Scalar, out", muls, in_place=True),
    op(
        "Div",
        "self, other, out",
        "torch.div(self, other, out=out)",
        in_place=True,
        kernels=PROMOTING_VIEWS,
    ),
    op("Divs", "self, other: Scalar, out", "torch.div", in_place=True),
    op(
        "Rsub",
        "self, other, alpha: Scalar, out",
        "torch.rsub(self, other, alpha=alpha)",
        kernels=RSUB,
    ),
    op("Rsubs", "self, other: Scalar, alpha: Scalar, out", "torch.rsub", kernels=RSUB),
    op(
        "AddV3",
        "self: Scalar, other, alpha: Scalar, out",
        "torch.add(torch.mul(other, alpha), self)",
        kernels=ADD_V3,
    ),
    op(
        "DivMod",
        "self, other, mode: int32, out",
        "torch.div(self, other, rounding_mode=rounding(mode))",
        uses=[rounding],
        allowed={"mode": [0, 1, 2]},
        in_place=True,
    ),
    op(
        "DivMods",
        "self, other: Scalar, mode: int32, out",
        "torch.div(self, other, rounding_mode=rounding(mode))",
        uses=[rounding],
        allowed={"mode": [0, 1, 2]},
        in_place=True,
    ),
    op("PowScalarTensor", "self: Scalar, exponent, out", "torch.pow"),
    op("RemainderScalarTensor", "self: Scalar, other, out", "torch.remainder"),
    op("XLogYScalarSelf", "self: Scalar, other, out", "torch.xlogy"),
    op("AngleV2", "x, out", "torch.angle"),
    op("BitwiseNot", "self, out", "torch.bitwise_not"),
    op("LogicalNot", "self, out", "torch.logical_not", in_place=True),
    op("Logit", "input, eps: double, out", "torch.logit"),
    op("LogitGrad", "x, dy, eps: double, out", "torch.logit_backward(dy, x, eps)", in_float32=True),
    op(
        "RoundDecimals",
        "self, decimals: int, out",
        "torch.round(self, decimals=decimals)",
        in_place=True,
    ),
    op(
        "Addcmul",
        "self, tensor1, tensor2, value: Scalar, out",
        "torch.addcmul(self, tensor1, tensor2, value=value)",
        in_place=True,
    ),
    op(
        "Addcdiv",
        "self, tensor1, tensor2, value: Scalar, out",
        "torch.addcdiv(self, tensor1, tensor2, value=value)",
        in_place=True,
    ),
    op("Lerp", "self, end, weight, out", "torch.lerp", in_place=True),
    op("Lerps", "self, end, weight: Scalar, out", "torch.lerp", in_place=True),
    op("Clamp", "self, clipValueMin: Scalar?, clipValueMax: Scalar?, out", "torch.clamp"),
    op("ClampTensor", "self, clipValueMin: Tensor?, clipValueMax: Tensor?, out", "torch.clamp"),
    op(
        "NanToNum",
        "self, nan: float, posinf: float, neginf: float, out",
        "torch.nan_to_num",
        in_place=True,
    ),
    op("IsClose", "self, other, rtol: double, atol: double, equalNan: bool, out", "torch.isclose"),
    op("SWhere", "condition, self, other, out", "torch.where"),
]
