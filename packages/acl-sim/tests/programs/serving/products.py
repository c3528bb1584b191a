import torch
import torch_npu

from serving.samples import FORMATS, IS_950, close, halves, int8s, scales, to_int8


def check_plain_products():
    x, weight, batch, weights = halves(5, 32), halves(16, 32), halves(5, 2, 32), halves(2, 32, 16)
    for name, laid in FORMATS.items():
        close(f"product, {name}", lambda x, w, f=laid: x @ f(w).T, lambda x, w: x @ w.T, x, weight)
        close(
            f"product and bias, {name}",
            lambda bias, x, w, f=laid: torch.addmm(bias, x, f(w)),
            torch.addmm,
            *(halves(16), x, halves(32, 16)),
        )
        close(
            f"transposed batch, {name}",
            lambda x, w, f=laid: torch_npu.npu_transpose_batchmatmul(
                x, f(w), perm_x1=[1, 0, 2], perm_x2=[0, 1, 2], perm_y=[1, 0, 2]
            ),
            lambda x, w: torch.einsum("mbk,bkn->mbn", x, w),
            *(batch, weights),
        )


def check_w8a8():
    x, weight, bias = int8s(5, 32), int8s(32, 64), torch.randint(-999, 999, [64]).int()
    for name, laid in FORMATS.items():
        close(
            f"W8A8 by token, {name}",
            lambda x, w, scale, tokens, bias, f=laid: torch_npu.npu_quant_matmul(
                x, f(w), scale, pertoken_scale=tokens, bias=bias, output_dtype=torch.bfloat16
            ),
            lambda x, w, scale, tokens, bias: (x.int() @ w.int() + bias) * scale * tokens[:, None],
            *(x, weight, scales(64), scales(5), bias),
        )
    # Powers of two, which the 19 bits of a packed scale hold.
    scale, offset = 2.0 ** torch.randint(-10, -7, [64]), torch.randint(-9, 9, [64]).float()
    close(
        "W8A8 to int8",
        lambda x, w, scale, offset: torch_npu.npu_quant_matmul(
            x, w, torch_npu.npu_trans_quant_param(scale, offset), output_dtype=torch.int8
        ),
        lambda x, w, scale, offset: to_int8((x.int() @ w.int()) * scale + offset),
        *(x, weight, scale, offset),
    )


def check_quantised_weights():
    def plain(x, weight, scale, offset):
        return x @ ((weight + offset) * scale)

    x, scale = halves(5, 32), (2.0 ** torch.randint(-8, -5, [64])).half()
    offset, fused = torch.randint(-9, 9, [64]).half(), torch_npu.npu_weight_quant_batchmatmul
    close("W8A16", fused, plain, x, int8s(32, 64), scale, offset)
    close(
        "W4A16",
        lambda x, w, *rest: fused(x, torch_npu.npu_convert_weight_to_int4pack(w), *rest),
        plain,
        *(x, torch.randint(-8, 8, [32, 64]).int(), scale, offset),
    )
    opposites, ones = torch.tensor([[100], [-100]]).repeat(16, 64).char(), torch.ones(5, 64).half()
    close(
        "an offset too small for float16",
        fused,
        lambda x, weight, scale, _: x @ (weight * scale),
        *(ones[:, :32], opposites, ones[0], 0.03 * ones[0]),
    )
    if IS_950:
        return
    close(
        "W8A16 to int8",
        lambda *tensors: fused(*tensors, torch.full([64], 4.0, device="npu")),
        lambda *tensors: to_int8(4 * plain(*tensors)),
        *(x, int8s(32, 64), scale, offset),
    )
