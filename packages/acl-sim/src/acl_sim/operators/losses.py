"""Loss functions and their gradients."""

from acl_sim.operators.signature import op

PAIR = "x, target, reduction: int"
WEIGHTED = "x, target, weight: Tensor?, reduction: int"
CLASSES = f"{WEIGHTED}, ignored: int"
SEQUENCES = "x, target, lengths: int[], target_lengths: int[]"

ROWS = [
    op("MseLoss", f"{PAIR}, out", "torch.mse_loss"),
    op("MseLossBackward", f"gradient, {PAIR}, out", "torch.mse_loss_backward"),
    op("L1Loss", f"{PAIR}, out", "torch.l1_loss"),
    op("SmoothL1Loss", f"{PAIR}, beta: float, out", "torch.smooth_l1_loss"),
    op(
        "SmoothL1LossBackward",
        f"gradient, {PAIR}, beta: float, out",
        "torch.smooth_l1_loss_backward",
    ),
    op("SoftMarginLoss", f"{PAIR}, out", "torch.soft_margin_loss"),
    op("SoftMarginLossBackward", f"gradient, {PAIR}, out", "torch.soft_margin_loss_backward"),
    op("KlDiv", f"{PAIR}, log: bool, out", "torch.kl_div(x, target, reduction, log_target=log)"),
    op("BinaryCrossEntropy", f"{WEIGHTED}, out", "torch.binary_cross_entropy"),
    op(
        "BinaryCrossEntropyBackward",
        f"gradient, {WEIGHTED}, out",
        "torch.binary_cross_entropy_backward",
    ),
    op(
        "BinaryCrossEntropyWithLogits",
        "x, target, weight: Tensor?, positive_weight: Tensor?, reduction: int, out",
        """
        return torch.binary_cross_entropy_with_logits(
            x.float(), target.float(), weight, positive_weight, reduction)
        """,
    ),
    op("NLLLoss", f"{CLASSES}, out, total: Out", "torch.nll_loss_forward"),
    op("NLLLossBackward", f"gradient, {CLASSES}, total, out", "torch.nll_loss_backward"),
    op("NLLLoss2d", f"{CLASSES}, out, total: Out", "torch.nll_loss2d_forward"),
    op("NLLLoss2dBackward", f"gradient, {CLASSES}, total, out", "torch.nll_loss2d_backward"),
    op("MultilabelMarginLoss", f"{PAIR}, out, mask: Out", "torch.multilabel_margin_loss_forward"),
    # The caller pads the last dimension of `paths`.
    op(
        "CtcLoss",
        f"{SEQUENCES}, blank: int, zero_infinity: bool, out, paths: Out",
        """
        loss, alpha = torch._ctc_loss(x, target, lengths, target_lengths, blank, zero_infinity)
        return loss, torch.constant_pad_nd(alpha, [0, paths.size(-1) - alpha.size(-1)])
        """,
    ),
    op(
        "CtcLossBackward",
        f"gradient, {SEQUENCES}, loss, paths, blank: int, zero_infinity: bool, out",
        """
        alpha = paths[..., : 2 * max(target_lengths) + 1].contiguous()
        return torch._ctc_loss_backward(
            gradient, x, target, lengths, target_lengths, loss, alpha, blank, zero_infinity)
        """,
    ),
    op(
        "L1LossBackward",
        f"gradient, {PAIR}, out",
        "gradient * torch.sign(x - target) / (out.numel() if reduction == 1 else 1)",
    ),
    op(
        "KlDivBackward",
        f"gradient, {PAIR}, log: bool, out",
        """
        slope = -gradient * (target.exp() if log else target)
        return slope.expand_as(out) / (out.numel() if reduction == 1 else 1)
        """,
    ),
    op(
        "KlDivTargetBackward",
        f"gradient, {PAIR}, log: bool, out",
        """
        slope = (target + 1 - x) * target.exp() if log else (target.log() + 1 - x)
        slope = gradient * (slope if log else slope.masked_fill(target == 0, 0))
        return slope.sum_to_size(out.size()) / (out.numel() if reduction == 1 else 1)
        """,
    ),
    op(
        "BinaryCrossEntropyWithLogitsBackward",
        "gradient, x, target, weight: Tensor?, positive_weight: Tensor?, reduction: int, out",
        """
        boosted = target if positive_weight is None else target * positive_weight
        slope = gradient * ((boosted + 1 - target) * torch.sigmoid(x) - boosted)
        return (slope if weight is None else slope * weight) / (x.numel() if reduction == 1 else 1)
        """,
    ),
]
