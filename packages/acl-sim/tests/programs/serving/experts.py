import torch
import torch_npu
from torch.nn import functional

from serving.samples import FORMATS, IS_950, by_token, close, halves, int8s, int32s, scales

# Two experts of four for each of three tokens.
CHOICES = int32s([3, 0], [1, 3], [0, 3])
SORTED_TOKENS = [0, 2, 1, 0, 1, 2]
ROW_OF_CHOICE = int32s(3, 0, 2, 4, 1, 5)
COUNTS = torch.tensor([2, 1, 0, 3])
EXPERT_OF_ROW = [0, 0, 1, 3, 3, 3]


def check_gating():
    x = torch.randn(5, 16)
    close(
        "softmax gate",
        lambda x: torch_npu.npu_moe_gating_top_k_softmax(x, k=3)[:2],
        lambda x: tuple(x.softmax(1).topk(3)),
        x,
    )

    def grouped(x, bias):
        groups = (x.sigmoid() + bias).view(5, 4, 4)
        worst = groups.topk(2).values.sum(2).topk(2, largest=False).indices
        groups[torch.arange(5)[:, None], worst] = -torch.inf
        experts = groups.flatten(1).topk(3).indices
        return 2.5 * functional.normalize(x.sigmoid().gather(1, experts), p=1), experts

    options = {"k_group": 2, "group_count": 4, "group_select_mode": 1, "norm_type": 1}
    close(
        "sigmoid gate with groups",
        lambda x, bias: torch_npu.npu_moe_gating_top_k(
            x, 3, bias=bias, routed_scaling_factor=2.5, **options
        )[:2],
        *(grouped, x, torch.rand(16)),
    )


def check_routing():
    def route(x, choices, **options):
        counted = {"expert_tokens_num_type": 1, "expert_tokens_num_flag": True}
        options = {"active_expert_range": [0, 4], **counted, **options}
        return torch_npu.npu_moe_init_routing_v2(x, choices, active_num=6, expert_num=4, **options)

    def on_one_card(x, choices):
        rows, row_of_choice, counts, _ = route(x, choices, active_expert_range=[1, 4])
        return rows[:4], row_of_choice, counts

    x = halves(3, 32)
    sorted_rows = (x[SORTED_TOKENS], ROW_OF_CHOICE)
    close("routed", lambda *t: route(*t)[:3], lambda *_: (*sorted_rows, COUNTS), x, CHOICES)
    close(
        "routed to some experts",
        on_one_card,
        lambda x, _: (x[[1, 0, 1, 2]], int32s(1, -1, 0, 2, -1, 3), COUNTS[1:]),
        *(x, CHOICES),
    )
    close(
        "routed and quantised",
        lambda *tensors: route(*tensors, quant_mode=1)[::3],
        lambda x, _: by_token(x[SORTED_TOKENS]),
        *(x, CHOICES),
    )
    close("permuted", torch_npu.npu_moe_token_permute, lambda *_: sorted_rows, x, CHOICES)
    close(
        "unpermuted",
        torch_npu.npu_moe_token_unpermute,
        lambda rows, index, probs: (rows[index].view(3, 2, 32) * probs[..., None]).sum(1),
        *(halves(6, 32), ROW_OF_CHOICE, halves(3, 2)),
    )


def by_expert(x, weights):
    return torch.einsum("mk,mkn->mn", x.float(), weights[EXPERT_OF_ROW].float())


def check_grouped_products():
    def fused(x, weights, groups, **options):
        options |= {"group_list": groups, "split_item": 2, "group_type": 0}
        return torch_npu.npu_grouped_matmul([x], [weights], **options)

    # A process whose first call names a type stays with the operator's fourth version.
    named = {"x_dtype": torch.float16} if IS_950 else {}
    close(
        "grouped, by ends",
        lambda x, w, ends, bias: fused(x, w, ends, bias=[bias], **named),
        lambda x, w, _, bias: by_expert(x, w) + bias[EXPERT_OF_ROW],
        *(halves(6, 32), halves(4, 32, 64), COUNTS.cumsum(0), halves(4, 64)),
    )

    close(
        "grouped, by ends on the host",
        lambda x, w: torch_npu.npu_grouped_matmul(
            [x], list(w), group_list=[2, 3, 3, 6], split_item=2, group_type=0
        ),
        *(by_expert, halves(6, 32), halves(4, 32, 64)),
    )

    def restored(x, weights, scale, tokens):
        return by_expert(x, weights) * scale[EXPERT_OF_ROW] * tokens[:, None]

    def activated(*tensors):
        gate, value = restored(*tensors).chunk(2, 1)
        return by_token(functional.silu(gate) * value)

    quantised = (int8s(6, 32), int8s(4, 32, 64), scales(4, 64), scales(6))
    by_counts = {"group_list_type": 1, "output_dtype": torch.float16}
    for name, laid in FORMATS.items():
        close(
            f"grouped W8A8, {name}",
            lambda x, w, scale, tokens, f=laid: fused(
                x, f(w), COUNTS.npu(), scale=[scale], per_token_scale=[tokens], **by_counts
            ),
            *(restored, *quantised),
        )
        close(
            f"grouped W8A8 and SwiGLU, {name}",
            lambda x, w, scale, tokens, f=laid: torch_npu.npu_grouped_matmul_swiglu_quant_v2(
                x, [f(w)], [scale], tokens, COUNTS.cumsum(0).npu()
            ),
            *(activated, *quantised),
        )


def check_clipped_swiglu():
    def plain(x):
        gate, value = x[:, ::2].clamp(max=1), x[:, 1::2].clamp(-1, 1)
        return gate * torch.sigmoid(1.702 * gate) * (value + 1)

    close("clipped", lambda x: torch_npu.npu_clipped_swiglu(x, limit=1.0), plain, halves(5, 32))
