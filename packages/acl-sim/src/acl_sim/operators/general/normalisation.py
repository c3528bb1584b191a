"""Layer, batch, group and root-mean-square normalisation. Statistics are kept in float32."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, aten, torch
from acl_sim.operators.signature import op


def wide(x: Tensor | None) -> Tensor | None:
    return None if x is None else x.float().contiguous()


def trailing(gamma: Tensor) -> list[int]:
    return [-1 - axis for axis in range(gamma.dim())]


def rms_norm(x: Tensor, gamma: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    rstd = torch.rsqrt(x.float().square().mean(trailing(gamma), True) + eps)
    return x * rstd * gamma, rstd


def layer_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: list[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    output_mask: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    return aten.native_layer_norm_backward(
        grad_out.float(),
        input.float(),
        normalized_shape,
        mean.float(),
        rstd.float(),
        wide(weight),
        wide(bias),
        output_mask,
    )


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor | None, Tensor | None, Tensor, Tensor | None, Tensor | None]:
    means, variances = wide(running_mean), wide(running_var)
    result, batch_mean, batch_rstd = aten.native_batch_norm(
        input.float(), wide(weight), wide(bias), means, variances, training, momentum, eps
    )
    if not training:
        assert means is not None
        assert variances is not None
        batch_mean, batch_rstd = means, torch.rsqrt(variances + eps)
    return means, variances, result, batch_mean, batch_rstd


def batch_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    save_mean: Tensor | None,
    save_invstd: Tensor | None,
    training: bool,
    eps: float,
    output_mask: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    return aten.native_batch_norm_backward(
        grad_out.float(),
        input.float(),
        wide(weight),
        wide(running_mean),
        wide(running_var),
        wide(save_mean),
        wide(save_invstd),
        training,
        eps,
        output_mask,
    )


def group_norm(
    self: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    n: int,
    c: int,
    hx_w: int,
    group: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    return aten.native_group_norm(
        self.float().contiguous(), wide(gamma), wide(beta), n, c, hx_w, group, eps
    )


def group_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    gamma: Tensor | None,
    n: int,
    c: int,
    hx_w: int,
    group: int,
    output_mask: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    return aten.native_group_norm_backward(
        grad_out.float().contiguous(),
        input.float().contiguous(),
        mean.float(),
        rstd.float(),
        torch.ones([c]) if gamma is None else gamma.float().contiguous(),
        n,
        c,
        hx_w,
        group,
        output_mask,
    )


def add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    result, reciprocal = rms_norm(x1 + x2, gamma, epsilon)
    return result, reciprocal, x1 + x2


def rms_norm_grad(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    normed, scaled = x * rstd, dy.float() * gamma
    along = (scaled * normed).mean(trailing(gamma), True)
    return (scaled - normed * along) * rstd, (dy * normed).sum_to_size(gamma.size())


ROWS = [
    op(
        "LayerNorm",
        "input, normalizedShape: int[], weightOptional: Tensor?, biasOptional: Tensor?, "
        "eps: double, out, meanOutOptional: Out?, rstdOutOptional: Out?",
        "torch.native_layer_norm(input.float(), normalizedShape, wide(weightOptional), "
        "wide(biasOptional), eps)",
        uses=[wide],
    ),
    op(
        "FastLayerNorm",
        "input, normalizedShape: int[], weightOptional: Tensor?, biasOptional: Tensor?, "
        "eps: double, out, meanOutOptional: Out?, rstdOutOptional: Out?",
        "torch.native_layer_norm(input.float(), normalizedShape, wide(weightOptional), "
        "wide(biasOptional), eps)",
        uses=[wide],
    ),
    op(
        "LayerNormBackward",
        "gradOut, input, normalizedShape: int[], mean, rstd, weightOptional: Tensor?, "
        "biasOptional: Tensor?, outputMask: bool[], gradInputOut: Out?, gradWeightOut: Out?, "
        "gradBiasOut: Out?",
        layer_norm_backward,
    ),
    op(
        "BatchNorm",
        "input, weight: Tensor?, bias: Tensor?, runningMean: Out?, runningVar: Out?, "
        "training: bool, momentum: double, eps: double, output: Out, saveMean: Out?, "
        "saveInvstd: Out?",
        batch_norm,
    ),
    op(
        "BatchNormBackward",
        "gradOut, input, weight: Tensor?, runningMean: Tensor?, runningVar: Tensor?, "
        "saveMean: Tensor?, saveInvstd: Tensor?, training: bool, eps: double, "
        "outputMask: bool[], gradInput: Out?, gradWeight: Out?, gradBias: Out?",
        batch_norm_backward,
    ),
    op(
        "GroupNorm",
        "self, gamma: Tensor?, beta: Tensor?, N: int, C: int, HxW: int, group: int, eps: double, "
        "out, meanOut: Out?, rstdOut: Out?",
        group_norm,
    ),
    op(
        "GroupNormBackward",
        "gradOut, input, mean, rstd, gamma: Tensor?, N: int, C: int, HxW: int, group: int, "
        "outputMask: bool[], gradInput: Out?, gradGammaOut: Out?, gradBetaOut: Out?",
        group_norm_backward,
    ),
    op(
        "RmsNorm",
        "x, gamma, epsilon: double, yOut: Out, rstdOut: Out",
        "rms_norm(x, gamma, epsilon)",
        uses=[rms_norm],
    ),
    op(
        "GemmaRmsNorm",
        "x, gamma, epsilon: double, yOut: Out, rstdOut: Out",
        "rms_norm(x, gamma.float() + 1, epsilon)",
        uses=[rms_norm],
    ),
    op(
        "AddRmsNorm",
        "x1, x2, gamma, epsilon: double, yOut: Out, rstdOut: Out, xOut: Out",
        add_rms_norm,
    ),
    op(
        "RmsNormGrad",
        "dy, x, rstd, gamma, dxOut: Out, dgammaOut: Out",
        rms_norm_grad,
        in_float32=True,
    ),
]
