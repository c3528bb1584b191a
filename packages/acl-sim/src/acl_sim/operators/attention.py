"""Fused attention, as `scaled_dot_product_attention` and `npu_fusion_attention` call it."""

from acl_sim.operators.random import MASKS
from acl_sim.operators.signature import Operator, op

# All of it works on float32 [batch, head, token, feature] tensors.
ATTENTION = """
def by_head(x: Tensor, layout: str, heads: int):
    assert layout in ["BNSD", "BSND", "BSH", "SBH"], "the layout " + layout + " is not modelled"
    if layout == "BNSD":
        return x.float()
    by_token = x if layout == "BSND" else x.unflatten(2, [heads, -1])
    return by_token.float().permute([1, 2, 0, 3] if layout == "SBH" else [0, 2, 1, 3])

def in_layout(x: Tensor, layout: str):
    if layout == "BNSD":
        return x
    return x.permute([2, 0, 1, 3] if layout == "SBH" else [0, 2, 1, 3])

def operands(query: Tensor, key: Tensor, value: Tensor, layout: str, heads: int):
    q = by_head(query, layout, heads)
    key_heads = key.size(2) // q.size(3) if len(layout) == 3 else key.size(layout.find("N"))
    k, v = by_head(key, layout, key_heads), by_head(value, layout, key_heads)
    group = heads // key_heads
    if group > 1:
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    return q, k, v, key_heads

def hidden(mask: Tensor, queries: int, keys: int, before: int, after: int, mode: int):
    assert mode >= 0 and mode <= 4, "sparse mode " + str(mode) + " is not modelled"
    if mode == 1:
        return mask != 0
    ahead = torch.arange(keys) - torch.arange(queries).unsqueeze(1)
    if mode >= 3:
        ahead = ahead - (keys - queries)
    if mode == 2 or mode == 3:
        return ahead > 0
    outside_band = (ahead > after) | (ahead < -before)
    return outside_band if mode == 4 else outside_band | (mask != 0)

def weigh(q: Tensor, k: Tensor, bias: Optional[Tensor], mask: Optional[Tensor], scale: float,
          before: int, after: int, mode: int, in_half: bool = False):
    scores = torch.matmul(q, k.transpose(2, 3))
    if in_half:
        scores.copy_(scores.half())
    if bias is not None:
        scores.add_(bias)
    scores.mul_(scale)
    if mask is not None:
        scores.masked_fill_(hidden(mask, q.size(2), k.size(2), before, after, mode), float("-inf"))
    # A row that sees no key gets zeros.
    peak = scores.amax([3], True).clamp_min(-3e38)
    total = scores.sub_(peak).exp_().sum([3], True)
    return scores.div_(total.clamp_min(1e-30)), peak, total

def dropped(x: Tensor, bits: Optional[Tensor], keep: float):
    if bits is None:
        assert keep == 1.0, "dropout without a mask is not modelled"
        return x
    return apply_mask(x, bits, 1.0 - keep)

def over_group(x: Tensor, key_heads: int):
    return x.unflatten(1, [key_heads, -1]).sum(2)
"""
WEIGHTS = """
assert {unmodelled}, "padding masks, prefixes, sinks and quantised inputs are not modelled"
q, k, v, key_heads = operands(query, key, value, layout, heads)
weights, peaks, totals = weigh(q, k, bias, mask, scale, before, after, mode)
"""
FORWARD = """
result = in_layout(torch.matmul(dropped(weights, bits, keep), v), layout)
return peaks.expand_as(peak), totals.expand_as(total), None, result
"""
BACKWARD = """
of_result = by_head(gradient, layout, heads)
of_weights = dropped(torch.matmul(of_result, v.transpose(2, 3)), bits, keep)
of_scores = weights * (of_weights - (of_weights * weights).sum([3], True)) * scale
of_k = over_group(torch.matmul(of_scores.transpose(2, 3), q), key_heads)
of_v = over_group(torch.matmul(dropped(weights, bits, keep).transpose(2, 3), of_result), key_heads)
of_q = torch.matmul(of_scores, k)
to_bias = None if bias is None else of_scores.sum_to_size(bias.size())
return in_layout(of_q, layout), in_layout(of_k, layout), in_layout(of_v, layout), {gradients}
"""
# A quarter turn of each pair of features.
TURN = """
def turned(x: Tensor, mode: int):
    assert mode == 0 or mode == 1, "only the half and interleaved modes are modelled"
    axis = -2 if mode == 0 else -1
    first, second = x.float().unflatten(-1, [2, -1] if mode == 0 else [-1, 2]).unbind(axis)
    return torch.stack([-second, first], axis).flatten(-2)
"""
MASKING = "bias: Tensor?, bits: Tensor?, padding: Tensor?, mask: Tensor?"
SAVED = "_peak: Tensor?, _total: Tensor?, _weights: Tensor?, _result: Tensor?"
OPTIONS = "scale: double, keep: double, before: int, after: int, heads: int, layout: str"
RESULTS = "peak: Out, total: Out, _weights: Out?, out"
GRADIENTS = "of_query: Out, of_key: Out, of_value: Out"
LENGTHS = "_queries: int[]?, _keys: int[]?, _first_query: int[]?, _first_key: int[]?"


def attention(name: str, signature: str, body: str, extras: int = 0) -> list[Operator]:
    """EXTRAS stands for that many tensors of the Ascend950 form, which must all be absent."""
    absent = [f"extra{number}" for number in range(extras)]
    signature = signature.replace("EXTRAS", ", ".join(f"{each}: Tensor?" for each in absent))
    checks = WEIGHTS.format(unmodelled=" and ".join(f"{x} is None" for x in ["padding", *absent]))
    return op(f"FlashAttentionScore{name}", signature, checks + body, uses=MASKS + ATTENTION)


ROWS = [
    attention(
        "",
        f"query, key, value, {MASKING}, _prefix: int[]?, {OPTIONS}, _precise: int, mode: int,"
        f"{RESULTS}",
        FORWARD,
    ),
    attention(
        "V4",
        f"query, key, value, {MASKING}, EXTRAS, _prefix: int[]?, {LENGTHS}, {OPTIONS},"
        "_precise: int, mode: int, _dtype: int, _bias_kind: int, _statistics_layout: str,"
        f"_seed: int, _offset: int, {RESULTS}",
        FORWARD,
        extras=6,
    ),
    attention(
        "Grad",
        f"query, key, value, gradient, {MASKING}, {SAVED}, _prefix: int[]?, {OPTIONS},"
        f"_precise: int, mode: int, {GRADIENTS}, of_bias: Out?",
        BACKWARD.format(gradients="to_bias"),
    ),
    attention(
        "GradV4",
        f"query, key, value, gradient, {MASKING}, {SAVED}, EXTRAS, _prefix: int[]?, {LENGTHS},"
        f"{OPTIONS}, _statistics_layout: str, _precise: int, mode: int, _bias_kind: int,"
        f"_seed: int, _offset: int, _dtype: int, {GRADIENTS}, _of_query_rope: Out?,"
        "_of_key_rope: Out?, of_bias: Out?, _of_sink: Out?",
        BACKWARD.format(gradients="None, None, to_bias, None"),
        extras=8,
    ),
    op(
        "TransformBiasRescaleQkv",
        "x, bias, heads: int, query: Out, key: Out, value: Out",
        "torch._transform_bias_rescale_qkv",
    ),
    op(
        "RotaryPositionEmbeddingV2",
        "x, cos, sin, mode: int, matrix: Tensor?, out",
        """
        if matrix is not None and matrix.numel() > 0:
            return x.float() * cos + torch.matmul(x.float(), matrix.float()) * sin
        return x.float() * cos + turned(x, mode) * sin
        """,
        uses=TURN,
    ),
    op(
        "RotaryPositionEmbeddingGrad",
        "gradient, cos, sin, x: Tensor?, mode: int, of_x: Out, of_cos: Out, of_sin: Out",
        """
        wide = gradient.float()
        to_cos = None if x is None else (wide * x).sum_to_size(cos.size())
        to_sin = None if x is None else (wide * turned(x, mode)).sum_to_size(sin.size())
        return wide * cos - turned(wide * sin, mode), to_cos, to_sin
        """,
        uses=TURN,
    ),
]
