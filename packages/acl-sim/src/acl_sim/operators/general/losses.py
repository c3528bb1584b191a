"""Loss functions and their gradients."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, aten, torch
from acl_sim.operators.signature import op


def binary_cross_entropy_with_logits(
    self: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: int
) -> Tensor:
    return torch.binary_cross_entropy_with_logits(
        self.float(), target.float(), weight, pos_weight, reduction
    )


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: list[int],
    target_lengths: list[int],
    blank: int,
    zero_infinity: bool,
    log_alpha_out: Tensor,
) -> tuple[Tensor, Tensor]:
    loss, alpha = aten._ctc_loss(
        log_probs, targets, input_lengths, target_lengths, blank, zero_infinity
    )
    return loss, torch.constant_pad_nd(alpha, [0, log_alpha_out.size(-1) - alpha.size(-1)])


def ctc_loss_backward(
    grad_out: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: list[int],
    target_lengths: list[int],
    neg_log_likelihood: Tensor,
    log_alpha: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor:
    alpha = log_alpha[..., : 2 * max(target_lengths) + 1].contiguous()
    return aten._ctc_loss_backward(
        grad_out,
        log_probs,
        targets,
        input_lengths,
        target_lengths,
        neg_log_likelihood,
        alpha,
        blank,
        zero_infinity,
    )


def kl_div_backward(
    grad_output: Tensor, target: Tensor, reduction: int, log_target: bool, out: Tensor
) -> Tensor:
    slope = -grad_output * (target.exp() if log_target else target)
    whole = torch.broadcast_tensors([slope, out])[0]
    return whole.sum_to_size(out.size()) / (whole.numel() if reduction == 1 else 1)


def kl_div_target_backward(
    grad_output: Tensor,
    self: Tensor,
    target: Tensor,
    reduction: int,
    log_target: bool,
    grad_target: Tensor,
) -> Tensor:
    slope = (target + 1 - self) * target.exp() if log_target else (target.log() + 1 - self)
    slope = grad_output * (slope if log_target else slope.masked_fill(target == 0, 0))
    return slope.sum_to_size(grad_target.size()) / (grad_target.numel() if reduction == 1 else 1)


def binary_cross_entropy_with_logits_backward(
    grad_output: Tensor,
    self: Tensor,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    reduction: int,
) -> Tensor:
    boosted = target if pos_weight is None else target * pos_weight
    slope = grad_output * ((boosted + 1 - target) * torch.sigmoid(self) - boosted)
    return (slope if weight is None else slope * weight) / (self.numel() if reduction == 1 else 1)


ROWS = [
    op("MseLoss", "self, target, reduction: int, out", "torch.mse_loss", in_float32=True),
    op(
        "MseLossBackward",
        "gradOutput, self, target, reduction: int, out",
        "torch.mse_loss_backward",
        in_float32=True,
    ),
    op("L1Loss", "self, target, reduction: int, out", "torch.l1_loss", in_float32=True),
    op(
        "SmoothL1Loss",
        "self, target, reduction: int, beta: float, result: Out",
        "torch.smooth_l1_loss",
        in_float32=True,
    ),
    op(
        "SmoothL1LossBackward",
        "gradOut, self, target, reduction: int, beta: float, gradInput: Out",
        "torch.smooth_l1_loss_backward",
        in_float32=True,
    ),
    op(
        "SoftMarginLoss",
        "self, target, reduction: int, out",
        "torch.soft_margin_loss",
        in_float32=True,
    ),
    op(
        "SoftMarginLossBackward",
        "gradOutput, self, target, reduction: int, out",
        "torch.soft_margin_loss_backward",
        in_float32=True,
    ),
    op(
        "KlDiv",
        "self, target, reduction: int, logTarget: bool, out",
        "torch.kl_div(self, target, reduction, log_target=logTarget)",
        in_float32=True,
    ),
    op(
        "BinaryCrossEntropy",
        "self, target, weight: Tensor?, reduction: int, out",
        "torch.binary_cross_entropy",
        in_float32=True,
    ),
    op(
        "BinaryCrossEntropyBackward",
        "gradOutput, self, target, weightOptional: Tensor?, reduction: int, out",
        "torch.binary_cross_entropy_backward",
        in_float32=True,
    ),
    op(
        "BinaryCrossEntropyWithLogits",
        "self, target, weightOptional: Tensor?, posWeightOptional: Tensor?, reduction: int, out",
        binary_cross_entropy_with_logits,
        in_float32=True,
    ),
    op(
        "NLLLoss",
        "self, target, weight: Tensor?, reduction: int, ignoreIndex: int, out, totalWeightOut: Out",
        "torch.nll_loss_forward(self, target.long(), weight, reduction, ignoreIndex)",
        in_float32=True,
    ),
    op(
        "NLLLossBackward",
        "gradOutput, self, target, weight: Tensor?, reduction: int, ignoreIndex: int, "
        "totalWeight, out",
        "torch.nll_loss_backward(gradOutput, self, target.long(), weight, reduction, "
        "ignoreIndex, totalWeight)",
        in_float32=True,
    ),
    op(
        "NLLLoss2d",
        "self, target, weight: Tensor?, reduction: int, ignoreIndex: int, out, totalWeightOut: Out",
        "torch.nll_loss2d_forward(self, target.long(), weight, reduction, ignoreIndex)",
        in_float32=True,
    ),
    op(
        "NLLLoss2dBackward",
        "gradOutput, self, target, weight: Tensor?, reduction: int, ignoreIndex: int, "
        "totalWeight, out",
        "torch.nll_loss2d_backward(gradOutput, self, target.long(), weight, reduction, "
        "ignoreIndex, totalWeight)",
        in_float32=True,
    ),
    op(
        "MultilabelMarginLoss",
        "self, target, reduction: int, out, isTarget: Out",
        "torch.multilabel_margin_loss_forward(self, target.long(), reduction)",
        in_float32=True,
    ),
    # The caller pads the last dimension of logAlphaOut.
    op(
        "CtcLoss",
        "logProbs, targets, inputLengths: int[], targetLengths: int[], blank: int, "
        "zeroInfinity: bool, negLogLikelihoodOut: Out, logAlphaOut: Out",
        ctc_loss,
        in_float32=True,
    ),
    op(
        "CtcLossBackward",
        "gradOut, logProbs, targets, inputLengths: int[], targetLengths: int[], "
        "negLogLikelihood, logAlpha, blank: int, zeroInfinity: bool, out",
        ctc_loss_backward,
        in_float32=True,
    ),
    op(
        "L1LossBackward",
        "gradOutput, self, target, reduction: int, gradInput: Out",
        "gradOutput * torch.sign(self - target) / (gradInput.numel() if reduction == 1 else 1)",
        in_float32=True,
    ),
    op(
        "KlDivBackward",
        "gradOutput, self, target, reduction: int, logTarget: bool, out",
        kl_div_backward,
        in_float32=True,
        ignored={"self": "the gradient does not depend on it"},
    ),
    op(
        "KlDivTargetBackward",
        "gradOutput, self, target, reduction: int, logTarget: bool, gradTarget: Out",
        kl_div_target_backward,
        in_float32=True,
    ),
    op(
        "BinaryCrossEntropyWithLogitsBackward",
        "gradOutput, self, target, weightOptional: Tensor?, posWeightOptional: Tensor?, "
        "reduction: int, out",
        binary_cross_entropy_with_logits_backward,
        in_float32=True,
    ),
]
