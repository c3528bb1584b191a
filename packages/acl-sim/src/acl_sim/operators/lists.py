"""Operators over lists of tensors, and the other steps of optimisers."""

from acl_sim.operators.signature import Operator, op

UNARY = """
    Abs Acos Asin Atan Cos Cosh Erf Erfc Exp Expm1 Log Log10 Log1p Log2 Neg Reciprocal Sigmoid Sign
    Sin Sinh Sqrt Tan Tanh
"""
# ATen's maximum and minimum take no scalar, and its clamps do the same.
BINARY = {"Mul": "mul", "Div": "div", "Pow": "pow", "Maximum": "clamp_min", "Minimum": "clamp_max"}
SCALED = {"Add": "add", "Sub": "sub"}
ROUNDING = """
def rounded(x: Tensor, mode: int):
    by_mode = {1: x.round(), 2: x.floor(), 3: x.ceil(), 5: x.trunc(), 7: x.frac()}
    return by_mode[mode]
"""


def foreach(name: str, others: str, element: str) -> list[Operator]:
    """`element` is the result for the index `i`."""
    signature = ", ".join(filter(None, ["x: Tensor[]", others, "out: Out[]"]))
    uses = ROUNDING if "rounded" in element else ""
    return op(f"Foreach{name}", signature, f"[{element} for i in range(len(x))]", uses=uses)


ROWS = [
    *(foreach(name, "", f"torch.{name.lower()}(x[i])") for name in UNARY.split()),
    *(
        foreach(f"{name}{form}", other, f"torch.{aten}(x[i], {operand})")
        for name, aten in (BINARY | SCALED).items()
        for form, other, operand in [
            ("ScalarV2", "y: Scalar", "y"),
            ("ScalarList", "y: Scalar[]", "y[i]"),
        ]
    ),
    *(
        foreach(f"{name}List", "y: Tensor[]", f"torch.{aten}(x[i], y[i])")
        for name, aten in BINARY.items()
    ),
    *(
        foreach(
            f"{name}ListV2", "y: Tensor[], alpha: Scalar", f"torch.{aten}(x[i], y[i], alpha=alpha)"
        )
        for name, aten in SCALED.items()
    ),
    *(
        foreach(
            f"{name}{form}",
            f"a: Tensor[], b: Tensor[], {factor}",
            f"torch.{name.lower()}(x[i], a[i], b[i], value={value})",
        )
        for name in ("Addcmul", "Addcdiv")
        for form, factor, value in [
            ("ScalarV2", "v: Scalar", "v"),
            ("ScalarList", "v", "v[i].item()"),
        ]
    ),
    foreach("Copy", "", "x[i]"),
    foreach("Norm", "order: Scalar", "torch.linalg_vector_norm(x[i], order)"),
    foreach("LerpList", "y: Tensor[], weight: Tensor[]", "torch.lerp(x[i], y[i], weight[i])"),
    foreach("LerpScalar", "y: Tensor[], weight: Scalar", "torch.lerp(x[i], y[i], weight)"),
    foreach("RoundOffNumberV2", "mode: Scalar", "rounded(x[i], int(mode))"),
    op(
        "ForeachPowScalarAndTensor",
        "base: Scalar, x: Tensor[], out: Out[]",
        "[torch.pow(base, each) for each in x]",
    ),
    op("ForeachZeroInplace", "x: Out[]", "[each.zero_() for each in x]"),
    op(
        "ForeachNonFiniteCheckAndUnscale",
        "gradients: Out[], found: Out, factor",
        """
        for gradient in gradients:
            found.masked_fill_(~torch.isfinite(gradient).all(), 1)
        return [gradient * factor.reshape([]) for gradient in gradients], found
        """,
    ),
    op(
        "AmpUpdateScale",
        "scale, streak, found, up: double, down: double, interval: int, out, new_streak: Out",
        """
        streaks = streak.clone()
        return torch._amp_update_scale_(scale.clone(), streaks, found, up, down, interval), streaks
        """,
    ),
    op(
        "FusedSgd",
        "x: Out[], gradients: Tensor[], velocities: Out[], scale: Tensor?, decay: float,"
        "momentum: float, rate: float, dampening: float, nesterov: bool, maximize: bool,"
        "first: bool",
        """
        torch._fused_sgd_(
            x, [each.clone() for each in gradients], velocities, weight_decay=decay,
            momentum=momentum, lr=rate, dampening=dampening, nesterov=nesterov, maximize=maximize,
            is_first_step=first, grad_scale=scale)
        return x, velocities
        """,
    ),
    op(
        "ApplyAdamWV2",
        "x: Out, mean: Out, square: Out, peak: Out?, gradient, steps_done, rate: float,"
        "beta1: float, beta2: float, decay: float, eps: float, amsgrad: bool, maximize: bool",
        """
        step = float(steps_done) + 1
        uphill = -gradient.float() if maximize else gradient.float()
        new_mean = torch.lerp(mean.float(), uphill, 1 - beta1)
        new_square = torch.lerp(square.float(), uphill * uphill, 1 - beta2)
        largest = new_square
        if amsgrad and peak is not None:
            largest = torch.maximum(peak.float(), new_square)
        spread = torch.sqrt(largest / (1 - beta2**step)) + eps
        moved = x.float() * (1 - rate * decay) - new_mean / spread * (rate / (1 - beta1**step))
        return moved, new_mean, new_square, largest if amsgrad else peak
        """,
    ),
]
