"""Activation functions and their gradients."""

from acl_sim.operators.signature import op

# The aclnn name, ATen's, and the parameters after the tensor.
WITH_BACKWARD = [
    ("Gelu", "gelu", ""),
    ("Glu", "glu", "dim: int,"),
    ("Hardshrink", "hardshrink", "limit: Scalar,"),
    ("Hardsigmoid", "hardsigmoid", ""),
    ("Hardswish", "hardswish", ""),
    ("Hardtanh", "hardtanh", "low: Scalar, high: Scalar,"),
    ("Mish", "mish", ""),
    ("Sigmoid", "sigmoid", ""),
    ("Silu", "silu", ""),
    ("Softplus", "softplus", "beta: Scalar, threshold: Scalar,"),
    ("Softshrink", "softshrink", "limit: Scalar,"),
]
IN_PLACE = ("Hardsigmoid", "Hardswish", "Hardtanh", "Mish", "Sigmoid")
ELU = "alpha: Scalar, scale: Scalar, input_scale: Scalar"

ROWS = [
    *(
        op(name, f"x, {others} out", f"torch.{aten}", in_place=name in IN_PLACE)
        for name, aten, others in WITH_BACKWARD
    ),
    *(
        op(f"{name}Backward", f"gradient, x, {others} out", f"torch.{aten}_backward")
        for name, aten, others in WITH_BACKWARD
    ),
    op("Relu", "x, out", "torch.relu", in_place=True),
    op("Celu", "x, alpha: Scalar, out", "torch.celu", in_place=True),
    op("Elu", f"x, {ELU}, out", "torch.elu", in_place=True),
    op("EluBackward", f"gradient, {ELU}, is_result: bool, x, out", "torch.elu_backward"),
    op("GeluV2", "x, tanh: int, out", 'torch.gelu(x, approximate="tanh" if tanh else "none")'),
    op(
        "GeluBackwardV2",
        "gradient, x, kind: str, out",
        "torch.gelu_backward(gradient, x, approximate=kind)",
    ),
    op("HardswishBackwardV2", "gradient, x, out", "torch.hardswish_backward"),
    op("LeakyRelu", "x, slope: Scalar, out", "torch.leaky_relu", in_place=True),
    op(
        "LeakyReluBackward",
        "gradient, x, slope: Scalar, is_result: bool, out",
        "torch.leaky_relu_backward",
    ),
    op(
        "LogSigmoidForward",
        "x, out, buffer: Out",
        "torch.log_sigmoid(x), torch.exp(-x.abs()) if buffer.numel() else buffer",
    ),
    op("LogSigmoidBackward", "gradient, x, _buffer, out", "gradient * torch.sigmoid(-x)"),
    op("Prelu", "x, weight, out", "torch.prelu(x, weight.flatten())"),
    op("TanhBackward", "gradient, output, out", "torch.tanh_backward"),
    op("Threshold", "x, threshold: Scalar, value: Scalar, out", "torch.threshold", in_place=True),
    op("ThresholdBackward", "gradient, x, threshold: Scalar, out", "torch.threshold_backward"),
    op("Softmax", "x, dim: int, out", "torch.softmax(x, dim, out.dtype)"),
    op("LogSoftmax", "x, dim: int, out", "torch.log_softmax(x, dim, out.dtype)"),
    op(
        "SoftmaxBackward",
        "gradient, output, dim: int, out",
        "torch._softmax_backward_data(gradient, output, dim, output.dtype)",
    ),
    op(
        "LogSoftmaxBackward",
        "gradient, output, dim: int, out",
        "torch._log_softmax_backward_data(gradient, output, dim, output.dtype)",
    ),
    op(
        "SwiGlu",
        "x, dim: int, out",
        """
        gate, value = x.float().chunk(2, dim)
        return torch.silu(gate) * value
        """,
    ),
    op(
        "SwiGluGrad",
        "gradient, x, dim: int, out",
        """
        gate, value = x.float().chunk(2, dim)
        of_gate = torch.silu_backward(gradient * value, gate)
        return torch.cat([of_gate, gradient * torch.silu(gate)], dim)
        """,
    ),
    op(
        "GeluMul",
        "x, kind: str, out",
        """
        gate, value = x.float().chunk(2, -1)
        return torch.gelu(gate, approximate=kind) * value
        """,
    ),
    op("FastGelu", "x, out", "torch.silu(1.702 * x.float()) / 1.702"),
    op(
        "FastGeluBackward",
        "gradient, x, out",
        "torch.silu_backward(gradient.float(), 1.702 * x.float())",
    ),
    op(
        "PreluBackward",
        "gradient, x, weight, of_x: Out, of_weight: Out",
        """
        slopes = weight.reshape([-1] + [1] * (x.dim() - 2)) if x.dim() else weight.reshape([])
        to_x, to_weight = torch._prelu_kernel_backward(gradient, x, slopes)
        return to_x, to_weight.sum_to_size(slopes.size())
        """,
    ),
]
