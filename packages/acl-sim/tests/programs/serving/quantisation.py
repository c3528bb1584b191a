import torch
import torch_npu

from serving.samples import by_token, close, halves, int8s, int32s, normed, scales, to_int8


def nibbles(words):
    """An int32 holds eight int4, the first in its lowest bits."""
    return ((words.cpu()[..., None] << torch.arange(28, -1, -4).int()) >> 28).flatten(-2)


def check_dynamic_quantisation():
    x, quantise = halves(5, 32), torch_npu.npu_dynamic_quant
    close("by token", quantise, by_token, x)
    close(
        "smoothed by expert",
        lambda x, smooth, ends: quantise(x, smooth_scales=smooth, group_index=ends),
        lambda x, smooth, ends: by_token(x * smooth[[0, 0, 2, 2, 2]]),
        *(x, halves(3, 32), int32s(2, 2, 5)),
    )

    def to_int4(x):
        words, scale = quantise(x, dst_type=torch.quint4x2)
        return nibbles(words), scale

    close("to int4", to_int4, lambda x: by_token(x, 7), x)

    def asymmetric(x):
        scale = (x.amax(1) - x.amin(1)) / 255
        offset = 127 - x.amax(1) / scale
        return to_int8(x / scale[:, None] + offset[:, None]), scale, offset

    close("asymmetric", torch_npu.npu_dynamic_quant_asymmetric, asymmetric, x)

    def by_block(x):
        values, scale = by_token(x.view(3, 2, 128))
        return values.view(3, 256), scale

    close("by block", torch_npu.npu_dynamic_block_quant, by_block, halves(3, 256))


def check_static_quantisation():
    x, scale, offset = torch.randn(5, 32), scales(32), torch.randint(-9, 9, [32])
    close(
        "divided",
        lambda x, scale, offset: torch_npu.npu_quantize(x, scale, offset, torch.qint8, 1),
        lambda x, scale, offset: to_int8(x / scale + offset),
        *(x, scale, offset.int()),
    )
    close(
        "multiplied",
        lambda x, scale, offset: torch_npu.npu_quantize(x, scale, offset, torch.qint8, -1, False),
        lambda x, scale, offset: to_int8(x * scale + offset),
        *(x, 1 / scale, offset.float()),
    )
    close(
        "restored",
        lambda x, scale, offset: torch_npu.npu_anti_quant(x, scale, offset=offset),
        lambda x, scale, offset: (x + offset) * scale,
        *(int8s(5, 32), scale, offset.float()),
    )


def check_kronecker_quantisation():
    def fused(*tensors):
        words, scale = torch_npu.npu_kronecker_quant(*tensors)
        return nibbles(words).flatten(1), scale

    # Small integers, whose products are exact in float16.
    x, left, right = (torch.randint(-2, 3, shape).half() for shape in [(3, 4, 8), (4, 4), (8, 8)])
    close(
        "kronecker",
        fused,
        lambda x, left, right: by_token(x.flatten(1) @ torch.kron(left.T.contiguous(), right), 7),
        *(x, left, right),
    )


def check_quantised_norms():
    x, y, gamma, beta = halves(5, 32), halves(5, 32), halves(32), halves(32)
    scale, zero = 3 * scales(32), torch.randint(-9, 9, [32]).int()
    close(
        "norm, then a given scale",
        lambda *tensors: torch_npu.npu_add_rms_norm_quant(*tensors)[::2],
        lambda x, y, gamma, scale, zero: (to_int8(normed(x + y, gamma) / scale + zero), x + y),
        *(x, y, gamma, scale, zero),
    )
    close(
        "norm and bias, then a given scale",
        lambda *tensors: torch_npu.npu_add_rms_norm_quant(*tensors)[0],
        lambda x, y, gamma, scale, zero, beta: to_int8(
            (normed(x + y, gamma) + beta) / scale + zero
        ),
        *(x, y, gamma, scale, zero, beta),
    )

    def fused(x, y, gamma, beta):
        results = torch_npu.npu_add_rms_norm_dynamic_quant(
            x, y, gamma, beta=beta, output_mask=[True, False]
        )
        return results[0], results[3], results[2]

    close(
        "norm, then by token",
        fused,
        lambda x, y, gamma, beta: (*by_token(normed(x + y, gamma) + beta), x + y),
        *(x, y, gamma, beta),
    )
