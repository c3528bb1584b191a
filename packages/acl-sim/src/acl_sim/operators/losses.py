"""Loss functions and their gradients."""

from acl_sim.operators.signature import op

PAIR = "x, target, reduction: int"
WEIGHTED = "x, target, weight: Tensor?, reduction: int"
CLASSES = f"{WEIGHTED}, ignored: int"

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
        "torch.binary_cross_entropy_with_logits",
    ),
    op("NLLLoss", f"{CLASSES}, out, total: Out", "torch.nll_loss_forward"),
    op("NLLLossBackward", f"gradient, {CLASSES}, total, out", "torch.nll_loss_backward"),
    op("NLLLoss2d", f"{CLASSES}, out, total: Out", "torch.nll_loss2d_forward"),
    op("NLLLoss2dBackward", f"gradient, {CLASSES}, total, out", "torch.nll_loss2d_backward"),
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
        "BinaryCrossEntropyWithLogitsBackward",
        "gradient, x, target, weight: Tensor?, positive_weight: Tensor?, reduction: int, out",
        """
        boosted = target if positive_weight is None else target * positive_weight
        slope = gradient * ((boosted + 1 - target) * torch.sigmoid(x) - boosted)
        return (slope if weight is None else slope * weight) / (x.numel() if reduction == 1 else 1)
        """,
    ),
]
