"""Operators over lists of tensors, and the other steps of optimisers."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, aten, torch
from acl_sim.operators.signature import op


def rounded(x: Tensor, mode: int) -> Tensor:
    by_mode = {1: x.round(), 2: x.floor(), 3: x.ceil(), 5: x.trunc(), 7: x.frac()}
    return by_mode[mode]


def foreach_non_finite_check_and_unscale(
    scaled_grads: list[Tensor], found_inf: Tensor, inv_scale: Tensor
) -> tuple[list[Tensor], Tensor]:
    for gradient in scaled_grads:
        found_inf.masked_fill_(~torch.isfinite(gradient).all(), 1)
    return [gradient * inv_scale.reshape([]) for gradient in scaled_grads], found_inf


def amp_update_scale(
    current_scale: Tensor,
    growth_tracker: Tensor,
    found_inf: Tensor,
    growth_factor: float,
    backoff_factor: float,
    growth_interval: int,
) -> tuple[Tensor, Tensor]:
    streaks = growth_tracker.clone()
    return aten._amp_update_scale_(
        current_scale.clone(), streaks, found_inf, growth_factor, backoff_factor, growth_interval
    ), streaks


def fused_sgd(
    params_ref: list[Tensor],
    grads_ref: list[Tensor],
    momentum_buffer_list_optional_ref: list[Tensor],
    grad_scale: Tensor | None,
    weight_decay: float,
    momentum: float,
    lr: float,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
) -> tuple[list[Tensor], list[Tensor]]:
    aten._fused_sgd_(
        params_ref,
        [each.clone() for each in grads_ref],
        momentum_buffer_list_optional_ref,
        weight_decay=weight_decay,
        momentum=momentum,
        lr=lr,
        dampening=dampening,
        nesterov=nesterov,
        maximize=maximize,
        is_first_step=is_first_step,
        grad_scale=grad_scale,
    )
    return params_ref, momentum_buffer_list_optional_ref


def apply_adam_wv2(
    var_ref: Tensor,
    m_ref: Tensor,
    v_ref: Tensor,
    max_grad_norm_optional_ref: Tensor | None,
    grad: Tensor,
    step: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    new_step = float(step) + 1
    uphill = -grad.float() if maximize else grad.float()
    new_mean = torch.lerp(m_ref.float(), uphill, 1 - beta1)
    new_square = torch.lerp(v_ref.float(), uphill * uphill, 1 - beta2)
    largest = new_square
    if amsgrad and max_grad_norm_optional_ref is not None:
        largest = torch.maximum(max_grad_norm_optional_ref.float(), new_square)
    spread = torch.sqrt(largest / (1 - beta2**new_step)) + eps
    moved = var_ref.float() * (1 - lr * weight_decay) - new_mean / spread * (
        lr / (1 - beta1**new_step)
    )
    return moved, new_mean, new_square, largest if amsgrad else max_grad_norm_optional_ref


ROWS = [
    op("ForeachAbs", "x: Tensor[], out: Out[]", "[torch.abs(x[i]) for i in range(len(x))]"),
    op("ForeachAcos", "x: Tensor[], out: Out[]", "[torch.acos(x[i]) for i in range(len(x))]"),
    op("ForeachAsin", "x: Tensor[], out: Out[]", "[torch.asin(x[i]) for i in range(len(x))]"),
    op("ForeachAtan", "x: Tensor[], out: Out[]", "[torch.atan(x[i]) for i in range(len(x))]"),
    op("ForeachCos", "x: Tensor[], out: Out[]", "[torch.cos(x[i]) for i in range(len(x))]"),
    op("ForeachCosh", "x: Tensor[], out: Out[]", "[torch.cosh(x[i]) for i in range(len(x))]"),
    op("ForeachErf", "x: Tensor[], out: Out[]", "[torch.erf(x[i]) for i in range(len(x))]"),
    op("ForeachErfc", "x: Tensor[], out: Out[]", "[torch.erfc(x[i]) for i in range(len(x))]"),
    op("ForeachExp", "x: Tensor[], out: Out[]", "[torch.exp(x[i]) for i in range(len(x))]"),
    op("ForeachExpm1", "x: Tensor[], out: Out[]", "[torch.expm1(x[i]) for i in range(len(x))]"),
    op("ForeachLog", "x: Tensor[], out: Out[]", "[torch.log(x[i]) for i in range(len(x))]"),
    op("ForeachLog10", "x: Tensor[], out: Out[]", "[torch.log10(x[i]) for i in range(len(x))]"),
    op("ForeachLog1p", "x: Tensor[], out: Out[]", "[torch.log1p(x[i]) for i in range(len(x))]"),
    op("ForeachLog2", "x: Tensor[], out: Out[]", "[torch.log2(x[i]) for i in range(len(x))]"),
    op("ForeachNeg", "x: Tensor[], out: Out[]", "[torch.neg(x[i]) for i in range(len(x))]"),
    op(
        "ForeachReciprocal",
        "x: Tensor[], out: Out[]",
        "[torch.reciprocal(x[i]) for i in range(len(x))]",
    ),
    op("ForeachSigmoid", "x: Tensor[], out: Out[]", "[torch.sigmoid(x[i]) for i in range(len(x))]"),
    op("ForeachSign", "x: Tensor[], out: Out[]", "[torch.sign(x[i]) for i in range(len(x))]"),
    op("ForeachSin", "x: Tensor[], out: Out[]", "[torch.sin(x[i]) for i in range(len(x))]"),
    op("ForeachSinh", "x: Tensor[], out: Out[]", "[torch.sinh(x[i]) for i in range(len(x))]"),
    op("ForeachSqrt", "x: Tensor[], out: Out[]", "[torch.sqrt(x[i]) for i in range(len(x))]"),
    op("ForeachTan", "x: Tensor[], out: Out[]", "[torch.tan(x[i]) for i in range(len(x))]"),
    op("ForeachTanh", "x: Tensor[], out: Out[]", "[torch.tanh(x[i]) for i in range(len(x))]"),
    op(
        "ForeachMulScalarV2",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.mul(x[i], scalar) for i in range(len(x))]",
    ),
    op(
        "ForeachMulScalarList",
        "x: Tensor[], scalars: Scalar[], out: Out[]",
        "[torch.mul(x[i], scalars[i]) for i in range(len(x))]",
    ),
    op(
        "ForeachDivScalarV2",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.div(x[i], scalar) for i in range(len(x))]",
    ),
    op(
        "ForeachDivScalarList",
        "x: Tensor[], scalars: Scalar[], out: Out[]",
        "[torch.div(x[i], scalars[i]) for i in range(len(x))]",
    ),
    op(
        "ForeachPowScalarV2",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.pow(x[i], scalar) for i in range(len(x))]",
    ),
    op(
        "ForeachPowScalarList",
        "x: Tensor[], scalars: Scalar[], out: Out[]",
        "[torch.pow(x[i], scalars[i]) for i in range(len(x))]",
    ),
    # ATen's maximum and minimum take no scalar, and its clamps do the same.
    op(
        "ForeachMaximumScalarV2",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.clamp_min(x[i], scalar) for i in range(len(x))]",
    ),
    op(
        "ForeachMaximumScalarList",
        "x: Tensor[], scalars: Scalar[], out: Out[]",
        "[torch.clamp_min(x[i], scalars[i]) for i in range(len(x))]",
    ),
    op(
        "ForeachMinimumScalarV2",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.clamp_max(x[i], scalar) for i in range(len(x))]",
    ),
    op(
        "ForeachMinimumScalarList",
        "x: Tensor[], scalars: Scalar[], out: Out[]",
        "[torch.clamp_max(x[i], scalars[i]) for i in range(len(x))]",
    ),
    op(
        "ForeachAddScalarV2",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.add(x[i], scalar) for i in range(len(x))]",
    ),
    op(
        "ForeachAddScalarList",
        "x: Tensor[], scalars: Scalar[], out: Out[]",
        "[torch.add(x[i], scalars[i]) for i in range(len(x))]",
    ),
    op(
        "ForeachSubScalarV2",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.sub(x[i], scalar) for i in range(len(x))]",
    ),
    op(
        "ForeachSubScalarList",
        "x: Tensor[], scalars: Scalar[], out: Out[]",
        "[torch.sub(x[i], scalars[i]) for i in range(len(x))]",
    ),
    op(
        "ForeachMulList",
        "x1: Tensor[], x2: Tensor[], out: Out[]",
        "[torch.mul(x1[i], x2[i]) for i in range(len(x1))]",
    ),
    op(
        "ForeachDivList",
        "x1: Tensor[], x2: Tensor[], out: Out[]",
        "[torch.div(x1[i], x2[i]) for i in range(len(x1))]",
    ),
    op(
        "ForeachPowList",
        "x1: Tensor[], x2: Tensor[], out: Out[]",
        "[torch.pow(x1[i], x2[i]) for i in range(len(x1))]",
    ),
    op(
        "ForeachMaximumList",
        "x1: Tensor[], x2: Tensor[], out: Out[]",
        "[torch.clamp_min(x1[i], x2[i]) for i in range(len(x1))]",
    ),
    op(
        "ForeachMinimumList",
        "x1: Tensor[], x2: Tensor[], out: Out[]",
        "[torch.clamp_max(x1[i], x2[i]) for i in range(len(x1))]",
    ),
    op(
        "ForeachAddListV2",
        "x1: Tensor[], x2: Tensor[], alpha: Scalar, out: Out[]",
        "[torch.add(x1[i], x2[i], alpha=alpha) for i in range(len(x1))]",
    ),
    op(
        "ForeachSubListV2",
        "x1: Tensor[], x2: Tensor[], alpha: Scalar, out: Out[]",
        "[torch.sub(x1[i], x2[i], alpha=alpha) for i in range(len(x1))]",
    ),
    op(
        "ForeachAddcmulScalarV2",
        "x1: Tensor[], x2: Tensor[], x3: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.addcmul(x1[i], x2[i], x3[i], value=scalar) for i in range(len(x1))]",
    ),
    op(
        "ForeachAddcmulScalarList",
        "x1: Tensor[], x2: Tensor[], x3: Tensor[], scalars, out: Out[]",
        "[torch.addcmul(x1[i], x2[i], x3[i], value=scalars[i].item()) for i in range(len(x1))]",
    ),
    op(
        "ForeachAddcdivScalarV2",
        "x1: Tensor[], x2: Tensor[], x3: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.addcdiv(x1[i], x2[i], x3[i], value=scalar) for i in range(len(x1))]",
    ),
    op(
        "ForeachAddcdivScalarList",
        "x1: Tensor[], x2: Tensor[], x3: Tensor[], scalars, out: Out[]",
        "[torch.addcdiv(x1[i], x2[i], x3[i], value=scalars[i].item()) for i in range(len(x1))]",
    ),
    op("ForeachCopy", "x: Tensor[], out: Out[]", "[x[i] for i in range(len(x))]"),
    op(
        "ForeachNorm",
        "x: Tensor[], scalar: Scalar, out: Out[]",
        "[torch.linalg_vector_norm(x[i], scalar) for i in range(len(x))]",
        in_float32=True,
    ),
    op(
        "ForeachLerpList",
        "x1: Tensor[], x2: Tensor[], weight: Tensor[], out: Out[]",
        "[torch.lerp(x1[i], x2[i], weight[i]) for i in range(len(x1))]",
    ),
    op(
        "ForeachLerpScalar",
        "x1: Tensor[], x2: Tensor[], weight: Scalar, out: Out[]",
        "[torch.lerp(x1[i], x2[i], weight) for i in range(len(x1))]",
    ),
    op(
        "ForeachRoundOffNumberV2",
        "x: Tensor[], roundMode: Scalar, out: Out[]",
        "[rounded(x[i], int(roundMode)) for i in range(len(x))]",
        uses=[rounded],
    ),
    op(
        "ForeachPowScalarAndTensor",
        "scalar: Scalar, x: Tensor[], out: Out[]",
        "[torch.pow(scalar, each) for each in x]",
    ),
    op("ForeachZeroInplace", "x: Out[]", "[each.zero_() for each in x]"),
    op(
        "ForeachNonFiniteCheckAndUnscale",
        "scaledGrads: Out[], foundInf: Out, invScale",
        foreach_non_finite_check_and_unscale,
    ),
    op(
        "AmpUpdateScale",
        "currentScale, growthTracker, foundInf, growthFactor: double, backoffFactor: double, "
        "growthInterval: int, updatedScale: Out, updatedGrowthTracker: Out",
        amp_update_scale,
    ),
    op(
        "FusedSgd",
        "paramsRef: Out[], gradsRef: Tensor[], momentumBufferListOptionalRef: Out[], "
        "gradScaleOptional: Tensor?, weightDecay: float, momentum: float, lr: float, "
        "dampening: float, nesterov: bool, maximize: bool, isFirstStep: bool",
        fused_sgd,
        in_float32=True,
    ),
    op(
        "ApplyAdamWV2",
        "varRef: Out, mRef: Out, vRef: Out, maxGradNormOptionalRef: Out?, grad, step, lr: float, "
        "beta1: float, beta2: float, weightDecay: float, eps: float, amsgrad: bool, "
        "maximize: bool",
        apply_adam_wv2,
    ),
]
