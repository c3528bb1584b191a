"""Fused attention, as `scaled_dot_product_attention` and `npu_fusion_attention` call it.

The bodies work on float32 [batch, head, token, feature] tensors. The rules follow
aclnn_flash_attention_score.cpp and flash_attention_score_tiling_general.cpp in ops-transformer.
"""

from __future__ import annotations

from collections.abc import Collection

from acl_sim.operators.general.random import apply_mask
from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.row.model import Function
from acl_sim.operators.row.shapes import shape_of
from acl_sim.operators.signature import ABSENT, Operator, op

# What a failed check in an operator's tiling comes back as.
ACLNN_ERR_INNER_NULLPTR = 561103
LAYOUTS = ["BNSD", "BSND", "BSH", "SBH"]
MAX_HEAD_SIZE = 768
COMPRESSED_MASK = [2048, 2048]
# The values of sparseMode. With 0, the mask and the band of preTokens and nextTokens both apply.
ALL_MASK, LEFT_UP_CAUSAL, RIGHT_DOWN_CAUSAL, BAND = 1, 2, 3, 4
# The values of pseType.
SCALE_THEN_ADD, ADD_THEN_SCALE = 0, 1


def by_head(x: Tensor, layout: str, heads: int) -> Tensor:
    if layout == "BNSD":
        return x.float()
    by_token = x if layout == "BSND" else x.unflatten(2, [heads, -1])
    return by_token.float().permute([1, 2, 0, 3] if layout == "SBH" else [0, 2, 1, 3])


def in_layout(x: Tensor, layout: str) -> Tensor:
    if layout == "BNSD":
        return x
    return x.permute([2, 0, 1, 3] if layout == "SBH" else [0, 2, 1, 3])


def operands(
    query: Tensor, key: Tensor, value: Tensor, layout: str, heads: int
) -> tuple[Tensor, Tensor, Tensor, int]:
    q = by_head(query, layout, heads)
    key_heads = key.size(2) // q.size(3) if len(layout) == 3 else key.size(layout.find("N"))
    k, v = by_head(key, layout, key_heads), by_head(value, layout, key_heads)
    group = heads // key_heads
    if group > 1:
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    return q, k, v, key_heads


def hidden(
    mask: Tensor, queries: int, keys: int, pre_tokens: int, next_tokens: int, sparse_mode: int
) -> Tensor:
    if sparse_mode == ALL_MASK:
        return mask != 0
    ahead = torch.arange(keys) - torch.arange(queries).unsqueeze(1)
    if sparse_mode in [RIGHT_DOWN_CAUSAL, BAND]:
        ahead = ahead - (keys - queries)
    if sparse_mode in [LEFT_UP_CAUSAL, RIGHT_DOWN_CAUSAL]:
        return ahead > 0
    outside_band = (ahead > next_tokens) | (ahead < -pre_tokens)
    return outside_band if sparse_mode == BAND else outside_band | (mask != 0)


def softmax_of(
    scores: Tensor, mask: Tensor | None, pre_tokens: int, next_tokens: int, sparse_mode: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, and each row's maximum and sum. A row that sees no key gets zeros."""
    if mask is not None:
        unseen = hidden(
            mask, scores.size(-2), scores.size(-1), pre_tokens, next_tokens, sparse_mode
        )
        scores.masked_fill_(unseen, float("-inf"))
    # An empty sequence has no maximum.
    peak = scores.amax([-1], True) if scores.size(-1) > 0 else scores.sum([-1], True) - 3e38
    peak = peak.clamp_min(-3e38)
    total = scores.sub_(peak).exp_().sum([-1], True)
    return scores.div_(total.clamp_min(1e-30)), peak, total


def scores_of(q: Tensor, k: Tensor, pse: Tensor | None, scale: float, pse_type: int) -> Tensor:
    scores = torch.matmul(q, k.transpose(2, 3)).mul_(scale)
    if pse is not None and pse.numel() > 0:
        scores.add_(pse, alpha=scale if pse_type == ADD_THEN_SCALE else 1.0)
    return scores


def dropped(x: Tensor, drop_mask: Tensor | None, keep_prob: float) -> Tensor:
    if drop_mask is None or keep_prob == 1.0:
        return x
    return apply_mask(x, drop_mask, 1.0 - keep_prob)


def flash_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    real_shift: Tensor | None,
    drop_mask: Tensor | None,
    atten_mask: Tensor | None,
    scale_value: float,
    keep_prob: float,
    pre_tokens: int,
    next_tokens: int,
    head_num: int,
    input_layout: str,
    sparse_mode: int,
    softmax_max_out: Tensor,
    pse_type: int = ADD_THEN_SCALE,
) -> tuple[Tensor, Tensor, None, Tensor]:
    layout = input_layout.upper()
    q, k, v, _ = operands(query, key, value, layout, head_num)
    scores = scores_of(q, k, real_shift, scale_value, pse_type)
    weights, peak, total = softmax_of(scores, atten_mask, pre_tokens, next_tokens, sparse_mode)
    result = in_layout(torch.matmul(dropped(weights, drop_mask, keep_prob), v), layout)
    return peak.expand_as(softmax_max_out), total.expand_as(softmax_max_out), None, result


def flash_attention_score_grad(
    query: Tensor,
    key_in: Tensor,
    value: Tensor,
    dy: Tensor,
    pse_shift: Tensor | None,
    drop_mask: Tensor | None,
    atten_mask: Tensor | None,
    scale_value: float,
    keep_prob: float,
    pre_tokens: int,
    next_tokens: int,
    head_num: int,
    input_layout: str,
    sparse_mode: int,
    pse_type: int = ADD_THEN_SCALE,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    layout = input_layout.upper()
    q, k, v, key_heads = operands(query, key_in, value, layout, head_num)
    scores = scores_of(q, k, pse_shift, scale_value, pse_type)
    weights = softmax_of(scores, atten_mask, pre_tokens, next_tokens, sparse_mode)[0]
    d_result = by_head(dy, layout, head_num)
    d_weights = dropped(torch.matmul(d_result, v.transpose(2, 3)), drop_mask, keep_prob)
    d_scores = weights * (d_weights - (d_weights * weights).sum([3], True))
    dq = torch.matmul(d_scores, k) * scale_value
    dk = torch.matmul(d_scores.transpose(2, 3), q) * scale_value
    dv = torch.matmul(dropped(weights, drop_mask, keep_prob).transpose(2, 3), d_result)
    dk, dv = dk.unflatten(1, [key_heads, -1]).sum(2), dv.unflatten(1, [key_heads, -1]).sum(2)
    d_pse: Tensor | None = None
    if pse_shift is not None and pse_shift.numel() > 0:
        pse_scale = scale_value if pse_type == ADD_THEN_SCALE else 1.0
        d_pse = d_scores.sum_to_size(pse_shift.size()) * pse_scale
    return in_layout(dq, layout), in_layout(dk, layout), in_layout(dv, layout), d_pse


def flash_attention_score_grad_v4(
    query: Tensor,
    key_in: Tensor,
    value: Tensor,
    dy: Tensor,
    pse_shift: Tensor | None,
    drop_mask: Tensor | None,
    atten_mask: Tensor | None,
    scale_value: float,
    keep_prob: float,
    pre_tokens: int,
    next_tokens: int,
    head_num: int,
    input_layout: str,
    sparse_mode: int,
    pse_type: int,
) -> tuple[Tensor, Tensor, Tensor, None, None, Tensor | None, None]:
    dq, dk, dv, d_pse = flash_attention_score_grad(
        query,
        key_in,
        value,
        dy,
        pse_shift,
        drop_mask,
        atten_mask,
        scale_value,
        keep_prob,
        pre_tokens,
        next_tokens,
        head_num,
        input_layout,
        sparse_mode,
        pse_type,
    )
    return dq, dk, dv, None, None, d_pse, None


def axes(x: Tensor, layout: str, head_size: int) -> list[int]:
    """B, N, S and D. Where the layout joins N and D, `head_size` tells them apart."""
    batch, tokens = x.size(layout.find("B")), x.size(layout.find("S"))
    if len(layout) == 4:
        return [batch, x.size(layout.find("N")), tokens, x.size(3)]
    return [batch, x.size(2) // max(head_size, 1), tokens, head_size]


def heads_fit(
    query: Tensor, value: Tensor, head_num: int, input_layout: str, keep_prob: float
) -> None:
    """query has headNum heads of at most 768 features, in BSH, SBH, BSND, BNSD or TND."""
    layout = input_layout.upper()
    if head_num <= 0:
        sim.refuse(f"headNum is {head_num}, but must be above 0")
    if keep_prob <= 0 or keep_prob > 1:
        sim.refuse(f"keepProb is {keep_prob}, but must be above 0 and at most 1")
    if layout not in LAYOUTS:
        if layout != "TND":
            sim.refuse(f"inputLayout is {input_layout}, but must be BSH, SBH, BSND, BNSD or TND")
        return
    if query.dim() != len(layout) or value.dim() != len(layout):
        ranks = f"query and value have {query.dim()} and {value.dim()} dimensions"
        sim.refuse(f"{ranks}, but the layout {layout} has {len(layout)}")
    if query.dtype != value.dtype:
        sim.refuse(f"value is {sim.dtype(value)}, but must be {sim.dtype(query)}, as query is")
    _, heads, _, head_size = axes(query, layout, query.size(2) // head_num)
    if query.numel() > 0 and heads != head_num:
        sim.refuse(f"headNum is {head_num}, but query has {heads} heads", ACLNN_ERR_INNER_NULLPTR)
    if head_size > MAX_HEAD_SIZE:
        sim.refuse(f"query has the head size {head_size}, but may have at most {MAX_HEAD_SIZE}")


def key_fits(query: Tensor, key: Tensor, value: Tensor, head_num: int, input_layout: str) -> None:
    """key and value have query's type and batch, and a number of heads that divides query's."""
    layout = input_layout.upper()
    if query.dtype != key.dtype:
        sim.refuse(f"key is {sim.dtype(key)}, but must be {sim.dtype(query)}, as query is")
    if layout not in LAYOUTS or query.numel() == 0 or key.numel() == 0:
        return
    if key.dim() != len(layout):
        sim.refuse(f"key has {key.dim()} dimensions, but the layout {layout} has {len(layout)}")
    batch, _, _, head_size = axes(query, layout, query.size(2) // head_num)
    key_batch, key_heads, _, key_size = axes(key, layout, head_size)
    shapes = f"query has the shape {shape_of(query)} and key {shape_of(key)}"
    if key_size != head_size:
        sim.refuse(f"{shapes}, but their head sizes must be equal")
    if key_batch != batch or key_heads == 0 or head_num % key_heads != 0:
        needs = "their batches must be equal, and key's heads must divide query's"
        sim.refuse(f"{shapes}, but {needs}", ACLNN_ERR_INNER_NULLPTR)
    if shape_of(value)[:-1] != shape_of(key)[:-1] or value.size(-1) > key.size(-1):
        needs = f"must have key's, {shape_of(key)}, with a head size that is no larger"
        sim.refuse(f"value has the shape {shape_of(value)}, but {needs}")


def masks_fit(
    query: Tensor,
    value: Tensor,
    atten_mask: Tensor | None,
    head_num: int,
    input_layout: str,
    sparse_mode: int,
) -> None:
    """attenMask is [Sq, Skv], after [1, 1], [B, 1] or [B, N]; in sparseMode 2 to 4, 2048 square."""
    layout = input_layout.upper()
    if atten_mask is None or atten_mask.numel() == 0 or layout not in LAYOUTS:
        return
    batch, queries = query.size(layout.find("B")), query.size(layout.find("S"))
    keys = value.size(layout.find("S"))
    shapes = [[queries, keys], [1, 1, queries, keys], [batch, 1, queries, keys]]
    shapes.append([batch, head_num, queries, keys])
    if sparse_mode in [LEFT_UP_CAUSAL, RIGHT_DOWN_CAUSAL, BAND]:
        shapes = [COMPRESSED_MASK]
    matches = [shape_of(atten_mask) == each for each in shapes]
    if sparse_mode <= BAND and not any(matches):
        given = f"attenMask has the shape {shape_of(atten_mask)}"
        sim.refuse(f"{given}, but sparseMode {sparse_mode} takes {shapes}", ACLNN_ERR_INNER_NULLPTR)


def pse_fits(
    query: Tensor,
    key: Tensor,
    real_shift: Tensor | None,
    head_num: int,
    input_layout: str,
    pse_type: int = ADD_THEN_SCALE,
) -> None:
    """realShift has query's type, and is [B or 1, N, Sq or 1, Skv]."""
    layout = input_layout.upper()
    if real_shift is None or real_shift.numel() == 0 or layout not in LAYOUTS or pse_type > 1:
        return
    batch, queries = query.size(layout.find("B")), query.size(layout.find("S"))
    keys = key.size(layout.find("S"))
    if real_shift.dtype != query.dtype:
        sim.refuse(
            f"realShift is {sim.dtype(real_shift)}, but must be {sim.dtype(query)}, as query is"
        )
    shape = shape_of(real_shift)
    if len(shape) == 4 and shape[2] == 1024 and queries > 1024:
        sim.not_modelled("a compressed ALiBi realShift")
    fits = len(shape) == 4 and shape[0] in [1, batch] and shape[2] in [1, queries]
    if not fits or shape[1] != head_num or shape[3] != keys:
        allowed = f"[{batch} or 1, {head_num}, {queries} or 1, {keys}]"
        sim.refuse(f"realShift has the shape {shape}, but takes {allowed}", ACLNN_ERR_INNER_NULLPTR)


def is_modelled(input_layout: str, drop_mask: Tensor | None, keep_prob: float) -> None:
    """TND, and dropout without a dropMask, are not modelled."""
    if input_layout.upper() not in LAYOUTS:
        sim.not_modelled(f"inputLayout={input_layout}")
    if drop_mask is None and keep_prob != 1.0:
        sim.not_modelled("dropout without a dropMask")


def turned(x: Tensor, mode: int) -> Tensor:
    """A quarter turn of each pair of features: halves in mode 0, and neighbours in mode 1."""
    axis = -2 if mode == 0 else -1
    first, second = x.unflatten(-1, [2, -1] if mode == 0 else [-1, 2]).unbind(axis)
    return torch.stack([-second, first], axis).flatten(-2)


def rotary(x: Tensor, cos: Tensor, sin: Tensor, mode: int, rotate: Tensor | None) -> Tensor:
    if rotate is not None and rotate.numel() > 0:
        return x * cos + torch.matmul(x, rotate) * sin
    return x * cos + turned(x, mode) * sin


def rotary_grad(
    dy: Tensor, cos: Tensor, sin: Tensor, x: Tensor | None, mode: int
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    d_cos = None if x is None else (dy * x).sum_to_size(cos.size())
    d_sin = None if x is None else (dy * turned(x, mode)).sum_to_size(sin.size())
    return dy * cos - turned(dy * sin, mode), d_cos, d_sin


def optional(names: str, type_name: str = "Tensor") -> str:
    return ", ".join(f"{name}Optional: {type_name}?" for name in names.split())


NOT_MODELLED = """
    paddingMask queryRope keyRope dScaleQ dScaleK dScaleV dScaleDy dScaleO sink sinkIn
"""
SAVED = "softmaxMax softmaxSum softmaxIn attentionIn"
SEQUENCES = "actualSeqQLen actualSeqKvLen qStartIdx kvStartIdx"
COMPUTED_ANEW = {f"{name}Optional": "the gradient computes it anew" for name in SAVED.split()}
IGNORED = {
    **COMPUTED_ANEW,
    **dict.fromkeys(
        ["actualSeqQLenOptional", "actualSeqKvLenOptional", "softmaxOutLayout", "softmaxInLayout"],
        "only the TND layout reads it",
    ),
    "prefixOptional": "only sparseMode 5 and 6 read it",
    "innerPrecise": "it only asks for care with rows that see no key, which is always taken",
    "outDtype": "only quantised inputs read it",
    "seed": "only dropout without a dropMask reads it",
    "offset": "only dropout without a dropMask reads it",
}
ONLY: dict[str, Collection[object]] = {
    **{f"{name}Optional": ABSENT for name in NOT_MODELLED.split()},
    "qStartIdxOptional": [0],
    "kvStartIdxOptional": [0],
    "sparseMode": range(BAND + 1),
    "pseType": [SCALE_THEN_ADD, ADD_THEN_SCALE],
}
MASKS = optional("dropMask paddingMask attenMask")
OPTIONS = (
    "scaleValue: double, keepProb: double, preTokens: int, nextTokens: int, headNum: int, "
    "inputLayout: str"
)
RESULTS = "softmaxMaxOut: Out, softmaxSumOut: Out, softmaxOutOut: Out?, attentionOutOut: Out"
GRADIENTS = "dqOut: Out, dkOut: Out, dvOut: Out"


def attention(name: str, signature: str, body: Function) -> list[Operator]:
    names = {each.partition(":")[0].strip() for each in signature.split(",")}
    of_forward: list[Function] = [key_fits, pse_fits] if "key" in names else []
    return op(
        f"FlashAttentionScore{name}",
        signature,
        body,
        rules=[heads_fit, *of_forward, masks_fit, is_modelled],
        only={key: values for key, values in ONLY.items() if key in names},
        ignored={key: reason for key, reason in IGNORED.items() if key in names},
    )


ROWS = [
    attention(
        "",
        f"query, key, value, realShiftOptional: Tensor?, {MASKS}, prefixOptional: int[]?, "
        f"{OPTIONS}, innerPrecise: int, sparseMode: int, {RESULTS}",
        flash_attention_score,
    ),
    attention(
        "V4",
        f"query, key, value, realShiftOptional: Tensor?, {MASKS}, "
        f"{optional('queryRope keyRope dScaleQ dScaleK dScaleV sink')}, prefixOptional: int[]?, "
        f"{optional(SEQUENCES, 'int[]')}, {OPTIONS}, innerPrecise: int, sparseMode: int, "
        f"outDtype: int, pseType: int, softmaxOutLayout: str, seed: int, offset: int, {RESULTS}",
        flash_attention_score,
    ),
    attention(
        "Grad",
        f"query, keyIn, value, dy, pseShiftOptional: Tensor?, {MASKS}, {optional(SAVED)}, "
        f"prefixOptional: int[]?, {OPTIONS}, innerPrecise: int, sparseMode: int, {GRADIENTS}, "
        "dpseOut: Out?",
        flash_attention_score_grad,
    ),
    attention(
        "GradV4",
        f"query, keyIn, value, dy, pseShiftOptional: Tensor?, {MASKS}, {optional(SAVED)}, "
        f"{optional('sinkIn queryRope keyRope dScaleQ dScaleK dScaleV dScaleDy dScaleO')}, "
        f"prefixOptional: int[]?, {optional(SEQUENCES, 'int[]')}, {OPTIONS}, "
        "softmaxInLayout: str, innerPrecise: int, sparseMode: int, pseType: int, seed: int, "
        f"offset: int, outDtype: int, {GRADIENTS}, dqRopeOut: Out?, dkRopeOut: Out?, "
        "dpseOut: Out?, dsinkOut: Out?",
        flash_attention_score_grad_v4,
    ),
    op(
        "TransformBiasRescaleQkv",
        "qkv, qkvBias, numHeads: int, qOut: Out, kOut: Out, vOut: Out",
        "torch._transform_bias_rescale_qkv",
    ),
    op(
        "RotaryPositionEmbeddingV2",
        "x, cos, sin, mode: int, rotate: Tensor?, out",
        rotary,
        only={"mode": [0, 1]},
        in_float32=True,
    ),
    op(
        "RotaryPositionEmbeddingGrad",
        "dy, cos, sin, xOptional: Tensor?, mode: int, dxOut: Out, dcosOut: Out, dsinOut: Out",
        rotary_grad,
        only={"mode": [0, 1]},
        in_float32=True,
    ),
]
