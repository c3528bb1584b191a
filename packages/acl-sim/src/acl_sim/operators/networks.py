"""Activations, losses and their gradients."""

from acl_sim.operators.signature import op

ROWS = [
    op("Softmax", "x, dim: int, out", "torch.softmax(x, dim, out.dtype)"),
    op("TanhBackward", "gradient, output, out", "torch.tanh_backward(gradient, output)"),
    op(
        "ThresholdBackward",
        "gradient, x, threshold: Scalar, out",
        "torch.threshold_backward(gradient, x, threshold)",
    ),
    op("MseLoss", "x, target, reduction: int, out", "torch.mse_loss(x, target, reduction)"),
    op(
        "MseLossBackward",
        "gradient, x, target, reduction: int, out",
        "torch.mse_loss_backward(gradient, x, target, reduction)",
    ),
]
