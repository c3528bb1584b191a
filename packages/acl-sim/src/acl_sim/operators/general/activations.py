"""Activation functions and their gradients."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.row.shapes import dim_exists, shape_of
from acl_sim.operators.signature import op


def swi_glu(x: Tensor, dim: int) -> Tensor:
    gate, value = x.float().chunk(2, dim)
    return aten.silu(gate) * value


def swi_glu_grad(y_grad: Tensor, x: Tensor, dim: int) -> Tensor:
    gate, value = x.float().chunk(2, dim)
    of_gate = aten.silu_backward(y_grad * value, gate)
    return torch.cat([of_gate, y_grad * aten.silu(gate)], dim)


def gelu_mul(input: Tensor, approximate: str) -> Tensor:
    gate, value = input.float().chunk(2, -1)
    return aten.gelu(gate, approximate=approximate) * value


def gelu_backward(grad_output: Tensor, self: Tensor, approximate: str = "none") -> Tensor:
    slope, x = torch.broadcast_tensors([grad_output, self])  # oneDNN's kernel cannot
    return aten.gelu_backward(slope, x, approximate=approximate)


def gate_and_value(x: Tensor, dim: int, activate_left: bool) -> tuple[Tensor, Tensor]:
    left, right = x.chunk(2, dim)
    return (left, right) if activate_left else (right, left)


def ge_glu(self: Tensor, dim: int, approximate: int, activate_left: bool) -> tuple[Tensor, Tensor]:
    gate, value = gate_and_value(self, dim, activate_left)
    activated = aten.gelu(gate, approximate="tanh" if approximate else "none")
    return activated * value, activated


def ge_glu_backward(
    grad_output: Tensor, self: Tensor, gelu: Tensor, dim: int, approximate: int, activate_left: bool
) -> Tensor:
    gate, value = gate_and_value(self, dim, activate_left)
    form = "tanh" if approximate else "none"
    of_gate = aten.gelu_backward(grad_output * value, gate, approximate=form)
    of_value = grad_output * gelu
    return torch.cat([of_gate, of_value] if activate_left else [of_value, of_gate], dim)


def splits_in_two(self: Tensor, dim: int) -> None:
    """The axis dim has an even size."""
    if self.dim() == 0 or self.size(dim) % 2 != 0:
        sim.refuse(f"self has the shape {shape_of(self)}, but axis {dim} must have an even size")


def prelu_backward(grad_output: Tensor, self: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    shape = [-1] + [1] * max(self.dim() - 2, 0)
    slopes = weight.reshape(shape) if self.dim() else weight.reshape([])
    to_x, to_weight = aten._prelu_kernel_backward(grad_output, self, slopes)
    return to_x, to_weight.sum_to_size(slopes.size())


ROWS = [
    op("Gelu", "self, out", "torch.gelu"),
    op("Glu", "self, dim: int, out", "torch.glu", in_float32=True, rules=[dim_exists]),
    op("Hardshrink", "self, lambd: Scalar, out", "torch.hardshrink"),
    op("Hardsigmoid", "self, out", "torch.hardsigmoid", in_place=True),
    op("Hardswish", "self, out", "torch.hardswish", in_place=True),
    op(
        "Hardtanh",
        "self, clipValueMin: Scalar, clipValueMax: Scalar, out",
        "torch.hardtanh",
        in_place=True,
    ),
    op("Mish", "self, out", "torch.mish", in_place=True),
    op("Sigmoid", "self, out", "torch.sigmoid", in_place=True),
    op("Silu", "self, out", "torch.silu"),
    op("Softplus", "self, beta: Scalar, threshold: Scalar, out", "torch.softplus"),
    op("Softshrink", "self, lambd: Scalar, out", "torch.softshrink"),
    op("GeluBackward", "gradOutput, self, gradInput: Out", gelu_backward, in_float32=True),
    op(
        "GluBackward",
        "gradOut, self, dim: int, out",
        "torch.glu_backward",
        in_float32=True,
        rules=[dim_exists],
    ),
    op(
        "HardshrinkBackward",
        "gradOutput, self, lambd: Scalar, gradInput: Out",
        "torch.hardshrink_backward",
        in_float32=True,
    ),
    op(
        "HardsigmoidBackward",
        "gradOutput, self, out",
        "torch.hardsigmoid_backward",
        in_float32=True,
    ),
    op("HardswishBackward", "gradOutput, self, out", "torch.hardswish_backward", in_float32=True),
    op(
        "HardtanhBackward",
        "gradOutput, self, min: Scalar, max: Scalar, out",
        "torch.hardtanh_backward",
        in_float32=True,
    ),
    op("MishBackward", "gradOutput, self, gradInput: Out", "torch.mish_backward", in_float32=True),
    op(
        "SigmoidBackward",
        "gradOutput, output, gradInput: Out",
        "torch.sigmoid_backward",
        in_float32=True,
    ),
    op("SiluBackward", "gradOutput, self, gradInput: Out", "torch.silu_backward", in_float32=True),
    op(
        "SoftplusBackward",
        "gradOutput, self, beta: Scalar, threshold: Scalar, gradInput: Out",
        "torch.softplus_backward",
        in_float32=True,
    ),
    op(
        "SoftshrinkBackward",
        "gradOutput, self, lambda_: Scalar, gradInput: Out",
        "torch.softshrink_backward",
        in_float32=True,
    ),
    op("Relu", "self, out", "torch.relu", in_place=True),
    op("Celu", "self, alpha: Scalar, out", "torch.celu", in_place=True),
    op(
        "Elu",
        "self, alpha: Scalar, scale: Scalar, inputScale: Scalar, out",
        "torch.elu",
        in_place=True,
    ),
    op(
        "EluBackward",
        "gradOutput, alpha: Scalar, scale: Scalar, inputScale: Scalar, isResult: bool, "
        "selfOrResult, gradInput: Out",
        "torch.elu_backward",
        in_float32=True,
    ),
    op(
        "GeluV2",
        "x, approximate: int, y: Out",
        'torch.gelu(x, approximate="tanh" if approximate else "none")',
    ),
    op(
        "GeluBackwardV2",
        "gradOutput, self, approximate: str, gradInput: Out",
        gelu_backward,
        allowed={"approximate": ["none", "tanh"]},
        in_float32=True,
    ),
    op("HardswishBackwardV2", "gradOutput, self, out", "torch.hardswish_backward", in_float32=True),
    op("LeakyRelu", "self, negativeSlope: Scalar, out", "torch.leaky_relu", in_place=True),
    op(
        "LeakyReluBackward",
        "gradOutput, self, negativeSlope: Scalar, selfIsResult: bool, out",
        "torch.leaky_relu_backward",
        in_float32=True,
    ),
    op(
        "LogSigmoidForward",
        "self, out, buffer: Out",
        "torch.log_sigmoid(self), torch.exp(-self.abs()) if buffer.numel() else buffer",
        in_float32=True,
    ),
    op(
        "LogSigmoidBackward",
        "gradOutput, self, buffer, gradInput: Out",
        "gradOutput * torch.sigmoid(-self)",
        in_float32=True,
        ignored={"buffer": "the gradient is computed anew"},
    ),
    op("Prelu", "self, weight, out", "torch.prelu(self, weight.flatten())"),
    op(
        "TanhBackward", "gradOutput, output, gradInput: Out", "torch.tanh_backward", in_float32=True
    ),
    op(
        "Threshold", "self, threshold: Scalar, value: Scalar, out", "torch.threshold", in_place=True
    ),
    op("ThresholdBackward", "gradOutput, self, threshold: Scalar, out", "torch.threshold_backward"),
    op("Softmax", "self, dim: int, out", "torch.softmax(self, dim, out.dtype)", rules=[dim_exists]),
    op(
        "LogSoftmax",
        "self, dim: int, out",
        "torch.log_softmax(self, dim, out.dtype)",
        rules=[dim_exists],
    ),
    op(
        "SoftmaxBackward",
        "gradOutput, output, dim: int, out",
        "torch._softmax_backward_data(gradOutput, output, dim, output.dtype)",
        in_float32=True,
    ),
    op(
        "LogSoftmaxBackward",
        "gradOutput, output, dim: int, out",
        "torch._log_softmax_backward_data(gradOutput, output, dim, output.dtype)",
        in_float32=True,
    ),
    op("SwiGlu", "x, dim: int, out", swi_glu, in_float32=True),
    op("SwiGluGrad", "yGrad, x, dim: int, out", swi_glu_grad, in_float32=True),
    op(
        "GeGluV3",
        "self, dim: int, approximate: int, activateLeft: bool, out, outGelu: Out",
        ge_glu,
        in_float32=True,
        allowed={"approximate": [0, 1]},
        rules=[dim_exists, splits_in_two],
    ),
    op(
        "GeGluV3Backward",
        "gradOutput, self, gelu, dim: int, approximate: int, activateLeft: bool, gradInput: Out",
        ge_glu_backward,
        in_float32=True,
        allowed={"approximate": [0, 1]},
        rules=[dim_exists, splits_in_two],
    ),
    op("GeluMul", "input, approximateOptional: str, out", gelu_mul, in_float32=True),
    op("FastGelu", "self, out", "torch.silu(1.702 * self.float()) / 1.702", in_float32=True),
    op(
        "FastGeluBackward",
        "gradOutput, self, gradInput: Out",
        "torch.silu_backward(gradOutput.float(), 1.702 * self.float())",
        in_float32=True,
    ),
    op(
        "PreluBackward",
        "gradOutput, self, weight, gradInput: Out, gradWeight: Out",
        prelu_backward,
        in_float32=True,
    ),
]
