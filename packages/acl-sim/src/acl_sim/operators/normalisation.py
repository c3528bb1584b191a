"""Layer, batch, group and root-mean-square normalisation. Statistics are kept in float32."""

from acl_sim.operators.signature import op

WIDEN = """
def wide(x: Optional[Tensor]) -> Optional[Tensor]:
    return None if x is None else x.float().contiguous()
"""
RMS = """
def trailing(gamma: Tensor):
    return [-1 - axis for axis in range(gamma.dim())]

def rms_norm(x: Tensor, gamma: Tensor, eps: float):
    rstd = torch.rsqrt(x.float().square().mean(trailing(gamma), True) + eps)
    return x * rstd * gamma, rstd
"""
AFFINE = "weight: Tensor?, bias: Tensor?"
STATISTICS = "out, mean: Out?, rstd: Out?"
GRADIENTS = "wanted: bool[], of_x: Out?, of_weight: Out?, of_bias: Out?"
GROUPS = "batch: int, channels: int, area: int, groups: int"

ROWS = [
    *(
        op(
            name,
            f"x, shape: int[], {AFFINE}, eps: double, {STATISTICS}",
            "torch.native_layer_norm(x.float(), shape, wide(weight), wide(bias), eps)",
            uses=WIDEN,
        )
        for name in ("LayerNorm", "FastLayerNorm")
    ),
    op(
        "LayerNormBackward",
        f"gradient, x, shape: int[], mean, rstd, {AFFINE}, {GRADIENTS}",
        """
        return torch.native_layer_norm_backward(
            gradient.float(), x.float(), shape, mean.float(), rstd.float(),
            wide(weight), wide(bias), wanted)
        """,
        uses=WIDEN,
    ),
    op(
        "BatchNorm",
        f"x, {AFFINE}, running_mean: Out?, running_variance: Out?, training: bool,"
        f"momentum: double, eps: double, {STATISTICS}",
        """
        means, variances = wide(running_mean), wide(running_variance)
        result, batch_mean, batch_rstd = torch.native_batch_norm(
            x.float(), wide(weight), wide(bias), means, variances, training, momentum, eps)
        if not training:
            assert means is not None and variances is not None
            batch_mean, batch_rstd = means, torch.rsqrt(variances + eps)
        return means, variances, result, batch_mean, batch_rstd
        """,
        uses=WIDEN,
    ),
    op(
        "BatchNormBackward",
        "gradient, x, weight: Tensor?, running_mean: Tensor?, running_variance: Tensor?,"
        f"mean: Tensor?, rstd: Tensor?, training: bool, eps: double, {GRADIENTS}",
        """
        return torch.native_batch_norm_backward(
            gradient.float(), x.float(), wide(weight), wide(running_mean), wide(running_variance),
            wide(mean), wide(rstd), training, eps, wanted)
        """,
        uses=WIDEN,
    ),
    op(
        "GroupNorm",
        f"x, {AFFINE}, {GROUPS}, eps: double, {STATISTICS}",
        """
        return torch.native_group_norm(
            x.float().contiguous(), wide(weight), wide(bias), batch, channels, area, groups, eps)
        """,
        uses=WIDEN,
    ),
    op(
        "GroupNormBackward",
        f"gradient, x, mean, rstd, weight: Tensor?, {GROUPS}, {GRADIENTS}",
        """
        return torch.native_group_norm_backward(
            gradient.float().contiguous(), x.float().contiguous(), mean.float(), rstd.float(),
            wide(weight), batch, channels, area, groups, wanted)
        """,
        uses=WIDEN,
    ),
    op("RmsNorm", "x, gamma, eps: double, out, rstd: Out", "rms_norm(x, gamma, eps)", uses=RMS),
    op(
        "GemmaRmsNorm",
        "x, gamma, eps: double, out, rstd: Out",
        "rms_norm(x, gamma.float() + 1, eps)",
        uses=RMS,
    ),
    op(
        "AddRmsNorm",
        "x, other, gamma, eps: double, out, rstd: Out, total: Out",
        """
        result, reciprocal = rms_norm(x + other, gamma, eps)
        return result, reciprocal, x + other
        """,
        uses=RMS,
    ),
    op(
        "RmsNormGrad",
        "gradient, x, rstd, gamma, of_x: Out, of_gamma: Out",
        """
        normed, scaled = x * rstd, gradient.float() * gamma
        along = (scaled * normed).mean(trailing(gamma), True)
        return (scaled - normed * along) * rstd, (gradient * normed).sum_to_size(gamma.size())
        """,
        uses=RMS,
    ),
]
