"""Samples for the fused attention operators, against `scaled_dot_product_attention`."""

import torch
import torch_npu
from agreement import agree, checking, same, with_gradients
from torch.nn import functional

HEADS = {"num_heads": 4, "num_key_value_heads": 2}
# From [batch, head, token, feature].
LAYOUTS = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.transpose(1, 2),
    "BSH": lambda x: x.transpose(1, 2).flatten(2),
    "SBH": lambda x: x.permute(2, 0, 1, 3).flatten(2),
    "NBSD": lambda x: x.transpose(0, 1),
}


def reference(q, k, v, mask=None, **options):
    return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)


def compressed_mask():
    return torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)


def check_pse_types(q, k, v):
    for pse_type, pse_scale in [(0, 1.0), (1, 0.3)]:

        def fused(q, k, v, pse, pse_type=pse_type):
            options = {"pse": pse, "scale": 0.3, "pse_type": pse_type}
            return torch_npu.npu_fusion_attention_v2(q, k, v, 4, "BNSD", **options)[0]

        def plain(q, k, v, pse, pse_scale=pse_scale):
            return reference(q, k, v, pse * pse_scale, scale=0.3)

        agree(f"pse_type {pse_type}", fused, plain, q, k, v, torch.randn(2, 4, 5, 7))


def check_training_attention():
    q, k, v = torch.randn(2, 4, 5, 8), torch.randn(2, 2, 7, 8), torch.randn(2, 2, 7, 8)
    mask = torch.rand(5, 7) < 0.6
    mask[0] = False
    same("masked attention", with_gradients(reference), q, k, v, mask)
    same("causal attention", with_gradients(lambda *x: reference(*x, is_causal=True)), q, k, v)
    if "950" in torch.npu.get_device_name():
        check_pse_types(q, k, v)
    for layout in ["BSND", "BSH", "SBH"]:

        def fused(*tensors, layout=layout):
            options = {"atten_mask": compressed_mask(), "scale": 0.3, "sparse_mode": 3}
            arranged = map(LAYOUTS[layout], tensors)
            return torch_npu.npu_fusion_attention(*arranged, 4, layout, **options)[0]

        def plain(*tensors, layout=layout):
            return LAYOUTS[layout](reference(*tensors, torch.ones(5, 7).tril(2).bool(), scale=0.3))

        agree(f"attention in {layout}", with_gradients(fused), with_gradients(plain), q, k, v)


def causal(q, k, v, queries, keys):
    """Each sequence's last query sees all its keys. Padding gives zeros."""
    result = torch.zeros(*q.shape[:3], v.shape[3])
    for i, (rows, columns) in enumerate(zip(queries, keys, strict=True)):
        visible = torch.ones(rows, columns).tril(columns - rows).bool()
        used = (q[i, :, :rows], k[i, :, :columns], v[i, :, :columns])
        result[i, :, :rows] = reference(*used, visible, scale=0.3)
    return result


def packed(x, lengths):
    return torch.cat([x[i, :, :length] for i, length in enumerate(lengths)], 1).transpose(0, 1)


def paged(x):
    """Pages of 16 tokens in reverse order, as [page, head, token, feature], and their table."""
    pages = x.unflatten(2, [-1, 16]).transpose(1, 2).flatten(0, 1)
    return pages.flip(0), torch.arange(len(pages)).flip(0).reshape(len(x), -1).int()


def check_inference_attention():
    """A card takes half precision only. The tolerance covers its rounding of scores and results."""

    def expect(name, expected, operator, *tensors, **options):
        def place(x):
            if not torch.is_tensor(x):
                return x
            return (x.half() if x.is_floating_point() else x).contiguous().npu()

        with checking(name):
            actual = operator(*map(place, tensors), **{k: place(x) for k, x in options.items()})
            actual = actual[: len(expected)] if isinstance(actual, tuple) else [actual]
            actual = [each.cpu().float() for each in actual]
            torch.testing.assert_close(actual, expected, rtol=5e-3, atol=5e-3)

    fused = torch_npu.npu_fused_infer_attention_score
    q, k, v = (torch.randn(2, *shape, 16).half().float() for shape in [(4, 5), (2, 32), (2, 32)])
    queries, keys = [5, 2], [23, 3]
    prefill = causal(q, k, v, queries, keys)
    masked = {**HEADS, "atten_mask": compressed_mask(), "sparse_mode": 3}
    lengths = {"actual_seq_lengths": queries, "actual_seq_lengths_kv": keys}
    for layout in ["BSH", "BSND", "BNSD", "BNSD_BSND", "BSND_NBSD"]:
        given, wanted = (LAYOUTS[layout.split("_")[end]] for end in (0, -1))
        options = {"input_layout": layout, "scale": 0.3, **masked, **lengths}
        expect(f"prefill in {layout}", [wanted(prefill)], fused, *map(given, (q, k, v)), **options)

    (key_pages, table), (value_pages, _) = paged(k), paged(v)
    pages = {"block_table": table, "block_size": 16}
    ends = {"input_layout": "TND", "scale": 0.3, "actual_seq_lengths": [5, 7], **masked}
    for name, caches, options in [
        ("packed", [packed(k, keys), packed(v, keys)], {"actual_seq_lengths_kv": [23, 26]}),
        ("paged", [key_pages, value_pages], {"actual_seq_lengths_kv": keys, **pages}),
    ]:
        tensors = (packed(q, queries), *caches)
        expect(f"{name} prefill", [packed(prefill, queries)], fused, *tensors, **ends, **options)

    last = q[:, :, :1]
    decode = causal(last, k, v, [1, 1], keys)
    flat_pages = [LAYOUTS["BSH"](each) for each in (key_pages, value_pages)]
    expect(
        "paged decode",
        [decode],
        torch_npu.npu_fused_infer_attention_score_v2,
        *(last, *flat_pages),
        **{"num_query_heads": 4, "num_key_value_heads": 2, "actual_seq_kvlen": keys, **pages},
        input_layout="BNSD",
        softmax_scale=0.3,
    )
    by_head = {**HEADS, "input_layout": "BNSD"}
    unused = torch.arange(32) >= torch.tensor(keys)[:, None]
    expect("masked decode", [decode], fused, last, k, v, atten_mask=unused, scale=0.3, **by_head)
    scores = q @ k.repeat_interleave(2, 1).mT * 0.3
    expect(
        "rotary parts, and the sums",
        [reference(q, k, v, scale=0.3), scores.logsumexp(3, keepdim=True)],
        *(fused, q[..., :6], k[..., :6], v),
        query_rope=q[..., 6:],
        key_rope=k[..., 6:],
        softmax_lse_flag=True,
        **{"scale": 0.3, **by_head},
    )
    module, tokens = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval(), q[0]
    with torch.no_grad():
        same("the module's fast path", lambda x: module.to(x.device)(x, x, x), tokens)
    if "950" not in torch.npu.get_device_name():  # it has neither of these
        prompt, step = torch_npu.npu_prompt_flash_attention, torch_npu.npu_incre_flash_attention
        options = {"scale_value": 0.3, **by_head}
        expect("prompt", [prefill], prompt, q, k, v, **options | masked | lengths)
        expect("step", [decode], step, last, k, v, actual_seq_lengths=keys, **options)
