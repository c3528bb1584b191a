"""Mixtures of experts: choosing a token's experts, sorting the tokens by expert, and back."""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.serving.integers import by_token, saturated
from acl_sim.operators.serving.tiling import (
    refuse,
    require_between,
    require_multiple,
    require_shape,
)
from acl_sim.operators.signature import op

# The values of normType, expertTokensNumType and quantMode.
SOFTMAX, SIGMOID, SQRT_SOFTPLUS = 0, 1, 2
CUMULATIVE, COUNTS, PAIRS = 0, 1, 2
UNQUANTISED, STATIC, DYNAMIC = -1, 0, 1
MAX_GATED_EXPERTS = 2048
MAX_UNPERMUTED_EXPERTS = 512


def order_of(x: Tensor, descending: bool = False) -> Tensor:
    """Equal values keep their order."""
    return torch.argsort(x, stable=True, dim=-1, descending=descending)


def gating_top_k(
    x: Tensor,
    bias: Tensor | None,
    k: int,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    out_flag: bool,
    routed_scaling_factor: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor | None]:
    scores = x.softmax(-1)
    if norm_type != SOFTMAX:
        scores = x.sigmoid() if norm_type == SIGMOID else aten.softplus(x).sqrt()
    groups = (scores if bias is None else scores + bias).unflatten(1, [group_count, -1])
    merits = groups.topk(min(group_select_mode + 1, groups.size(2)))[0].sum(-1)
    passed_over = order_of(order_of(merits, True)) >= k_group
    eligible = groups.masked_fill(passed_over.unsqueeze(2), float("-inf")).flatten(1)
    experts = order_of(eligible, True)[:, :k]
    weights = scores.gather(1, experts)
    if norm_type != SOFTMAX or renorm == 1:
        weights = weights / (weights.sum([-1], True) + eps)
    return weights * routed_scaling_factor, experts, scores if out_flag else None


def gating_fits(
    x: Tensor, bias: Tensor | None, k: int, k_group: int, group_count: int, norm_type: int
) -> None:
    """groupCount divides at most 2048 experts, and the kGroup chosen groups hold k of them."""
    require_between("the number of experts", x.size(-1), 1, MAX_GATED_EXPERTS)
    require_multiple("the number of experts", x.size(-1), group_count)
    require_between("kGroup", k_group, 1, group_count)
    require_between("k", k, 1, x.size(-1) // group_count * k_group)
    require_between("normType", norm_type, 0, SQRT_SOFTPLUS if sim.chip() == "950" else SIGMOID)
    require_shape("bias", bias, [x.size(-1)])


def gating_softmax(x: Tensor, finished: Tensor | None, k: int) -> tuple[Tensor, Tensor, Tensor]:
    scores = x.flatten(0, -2).softmax(-1)
    experts = order_of(scores, True)[:, :k]
    weights = scores.gather(1, experts)
    if finished is not None:
        experts = experts.masked_fill(finished.reshape([-1, 1]), x.size(-1))
    return weights, experts, torch.arange(experts.numel()).reshape([k, -1]).t()


def k_fits(x: Tensor, k: int) -> None:
    """k is at most the number of experts, and at most 1024."""
    require_between("k", k, 1, min(x.size(-1), 1024))


def token_permute(
    tokens: Tensor, indices: Tensor, permute_tokens_out: Tensor
) -> tuple[Tensor, Tensor]:
    order = order_of(indices.flatten())
    top_k = indices.size(1) if indices.dim() > 1 else 1
    return tokens.index_select(0, order[: permute_tokens_out.size(0)] // top_k), order_of(order)


def indices_fit(tokens: Tensor, indices: Tensor) -> None:
    """indices has a row for each token."""
    require_between("the rank of indices", indices.dim(), 1, 2)
    if indices.size(0) != tokens.size(0):
        refuse(f"indices has {indices.size(0)} rows, but there are {tokens.size(0)} tokens")


def token_unpermute(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None
) -> Tensor:
    """A row that was dropped or has no weight is never read, so it may hold anything."""
    weights = torch.ones([sorted_indices.numel(), 1]) if probs is None else probs.float()
    rows = sorted_indices.long().reshape(weights.size())
    is_read = (rows < permuted_tokens.size(0)) & (weights != 0)
    if sim.chip() == "950":
        is_read = is_read & (rows != -1)
    terms = permuted_tokens.index_select(0, rows.masked_select(is_read)).float()
    result = torch.zeros([weights.size(0), permuted_tokens.size(1)])
    tokens = is_read.nonzero().select(1, 0)
    return result.index_add_(0, tokens, terms * weights.masked_select(is_read).unsqueeze(1))


def probs_fit(sorted_indices: Tensor, probs: Tensor | None) -> None:
    """probs has a value for each index, and at most 512 for a token."""
    if probs is not None:
        require_between("the rank of probs", probs.dim(), 2, 2)
        require_between("the width of probs", probs.size(1), 0, MAX_UNPERMUTED_EXPERTS)
        require_shape("sortedIndices", sorted_indices, [probs.numel()])


def counts_as(counts: Tensor, first: int, kind: int, out: Tensor) -> Tensor:
    if kind != PAIRS:
        return counts.cumsum(0) if kind == CUMULATIVE else counts
    busy = counts.nonzero().flatten()
    pairs = torch.stack([busy + first, counts.index_select(0, busy)], 1)
    return aten.constant_pad_nd(pairs, [0, 0, 0, out.size(0) - busy.numel()])


def quantised_rows(
    rows: Tensor, experts: Tensor, scale: Tensor | None, offset: Tensor | None, mode: int
) -> tuple[Tensor, Tensor | None]:
    values = rows.float()
    if scale is not None:
        values = values * (scale.index_select(0, experts) if scale.size(0) > 1 else scale)
    if mode == STATIC:
        return saturated(values if offset is None else values + offset, -128, 127), None
    quantised, scales = by_token(values, rows)
    return quantised, scales


def init_routing(
    x: Tensor,
    expert_idx: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    expert_capacity: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_num_type: int,
    expert_tokens_num_flag: bool,
    quant_mode: int,
    active_expert_range: list[int] | None,
    row_idx_type: int,
    expanded_x_out: Tensor,
    expert_tokens_count_or_cumsum_out: Tensor,
    expanded_scale_out: Tensor,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    """Rows that no token reaches are left as they are, unless dropPadMode pads them."""
    first, end = 0, expert_num
    if active_expert_range is not None and len(active_expert_range) == 2:
        first, end = active_expert_range[0], active_expert_range[1]
    chosen = expert_idx.flatten().long() - first
    chosen = chosen.masked_fill(chosen < 0, 1 << 31)
    order = order_of(chosen)
    sources = order[: int((chosen < end - first).sum())]
    experts = chosen.index_select(0, sources)
    counts = torch.bincount(experts, minlength=end - first)
    targets = torch.arange(sources.numel())
    flat = expanded_x_out.view([-1, x.size(1)])
    is_kept = targets < flat.size(0)
    if drop_pad_mode == 1:
        turns = targets - (counts.cumsum(0) - counts).index_select(0, experts)
        is_kept = turns < expert_capacity
        targets = (experts * expert_capacity + turns).masked_fill(~is_kept, -1)
        flat.zero_()
        expanded_scale_out.zero_()
    gather_index = torch.full_like(chosen, -1).index_copy_(0, sources, targets)
    tokens, targets = (
        sources.masked_select(is_kept) // expert_idx.size(1),
        targets.masked_select(is_kept),
    )
    rows = x.index_select(0, tokens)
    if quant_mode == UNQUANTISED:
        scales = None if scale is None else scale.index_select(0, tokens)
    else:
        rows, scales = quantised_rows(
            rows, experts.masked_select(is_kept), scale, offset, quant_mode
        )
    flat.index_copy_(0, targets, rows.to(flat.dtype))
    if scales is not None:
        expanded_scale_out.index_copy_(0, targets, scales)
    tally: Tensor | None = None
    if expert_tokens_num_flag:
        tally = counts_as(counts, first, expert_tokens_num_type, expert_tokens_count_or_cumsum_out)
    return expanded_x_out, order if row_idx_type == 1 else gather_index, tally, expanded_scale_out


def routing_fits(
    x: Tensor,
    expert_idx: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    expert_num: int,
    quant_mode: int,
    active_expert_range: list[int] | None,
) -> None:
    """expertIdx has a row for each token, and static quantisation has a scale and an offset."""
    if expert_idx.size(0) != x.size(0):
        refuse(f"expertIdx has {expert_idx.size(0)} rows, but x has {x.size(0)}")
    if quant_mode == STATIC and (scale is None or offset is None):
        refuse("scale or offset is null, but quantMode 0 needs both")
    if active_expert_range is not None and len(active_expert_range) == 2:
        if active_expert_range[0] < 0 or active_expert_range[0] >= active_expert_range[1]:
            refuse(f"activeExpertRange is {active_expert_range}, but must hold an expert")
    else:
        require_between("expertNum", expert_num, 1, 10240)
    if x.element_size() == 1 and x.dtype != torch.int8:
        sim.not_modelled(f"x of the type {sim.dtype(x)}")


def clipped_swiglu(
    x: Tensor,
    group_index: Tensor | None,
    dim: int,
    alpha: float,
    limit: float,
    bias: float,
    interleaved: bool,
    out: Tensor,
) -> Tensor:
    """Everything from `dim` on counts as one row."""
    rows = x.float().flatten(dim).unsqueeze(0).flatten(0, -2)
    if group_index is not None:
        rows = rows[: int(group_index.sum())]
    if interleaved:
        gate, value = rows.unflatten(1, [-1, 2]).unbind(2)
    else:
        gate, value = rows.chunk(2, 1)
    gate = gate.clamp_max(limit)
    result = gate * torch.sigmoid(alpha * gate) * (value.clamp(-limit, limit) + bias)
    out.view([-1, result.size(1)])[: rows.size(0)].copy_(result)
    return out


def halves_fit(x: Tensor, dim: int) -> None:
    """The axis has an even length."""
    require_multiple("the length of the axis", x.size(dim), 2)


ROWS_OF_OUTPUT = "the output's shape says the same"

ROWS = [
    op(
        "MoeGatingTopK",
        "x, biasOptional: Tensor?, k: int, kGroup: int, groupCount: int, groupSelectMode: int, "
        "renorm: int, normType: int, outFlag: bool, routedScalingFactor: double, eps: double, "
        "yOut: Out, expertIdxOut: Out, outOut: Out",
        gating_top_k,
        in_float32=True,
        rules=[gating_fits],
        allowed={"groupSelectMode": [0, 1], "renorm": [0, 1]},
    ),
    op(
        "MoeGatingTopKSoftmax",
        "x, finishedOptional: Tensor?, k: int, yOut: Out, expertIdxOut: Out, rowIdxOut: Out",
        gating_softmax,
        in_float32=True,
        rules=[k_fits],
    ),
    op(
        "MoeTokenPermute",
        "tokens, indices, numOutTokens: int, paddedMode: bool, permuteTokensOut: Out, "
        "sortedIndicesOut: Out",
        token_permute,
        rules=[indices_fit],
        allowed={"paddedMode": [False]},
        only={"paddedMode": [False]},
        ignored={"numOutTokens": ROWS_OF_OUTPUT},
    ),
    op(
        "MoeTokenUnpermute",
        "permutedTokens, sortedIndices, probsOptional: Tensor?, paddedMode: bool, "
        "restoreShapeOptional: int[]?, out",
        token_unpermute,
        rules=[probs_fit],
        allowed={"paddedMode": [False]},
        only={"paddedMode": [False]},
        ignored={"restoreShapeOptional": "only paddedMode reads it"},
    ),
    op(
        "MoeInitRoutingV3",
        "x, expertIdx, scaleOptional: Tensor?, offsetOptional: Tensor?, activeNum: int, "
        "expertCapacity: int, expertNum: int, dropPadMode: int, expertTokensNumType: int, "
        "expertTokensNumFlag: bool, quantMode: int, activeExpertRangeOptional: int[]?, "
        "rowIdxType: int, expandedXOut: Out, expandedRowIdxOut: Out, "
        "expertTokensCountOrCumsumOut: Out, expandedScaleOut: Out",
        init_routing,
        rules=[routing_fits],
        allowed={
            "dropPadMode": [0, 1],
            "expertTokensNumType": [CUMULATIVE, COUNTS, PAIRS],
            "rowIdxType": [0, 1],
        },
        only={"quantMode": [UNQUANTISED, STATIC, DYNAMIC]},
        ignored={"activeNum": ROWS_OF_OUTPUT},
    ),
    op(
        "ClippedSwiglu",
        "x, groupIndexOptional: Tensor?, dim: int, alpha: double, limit: double, bias: double, "
        "interleaved: bool, out",
        clipped_swiglu,
        rules=[halves_fit],
    ),
]
