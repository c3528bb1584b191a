"""Attention over packed sequences, the joining of its parts, and the gated delta rule."""

from __future__ import annotations

from collections.abc import Collection

from acl_sim.operators.general import attention
from acl_sim.operators.general.attention import ALL_MASK, BAND, COMPRESSED_MASK, softmax_of
from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.serving.inference import packed, unpacked
from acl_sim.operators.serving.tiling import (
    refuse,
    require_between,
    require_multiple,
    require_same_type,
    require_shape,
)
from acl_sim.operators.signature import ABSENT, ints, op

# A card repeats each row's maximum and sum, to fill 32 bytes.
STATISTIC_COPIES = 8


def without_padding(ends: list[int]) -> list[int]:
    """Zeros may follow the last sequence's end."""
    real = ends.copy()
    while len(real) > 1 and real[-1] == 0:
        real.pop()
    return real


def sequences_of(x: Tensor, heads: int, ends: list[int], count: int) -> list[Tensor]:
    """Each with a copy of its keys or values for every head of the query."""
    sequences = unpacked(x, "TND", x.size(1), ends[:count])
    return [each.repeat_interleave(heads // x.size(1), 0) for each in sequences]


def packed_softmax(
    q: Tensor,
    k: Tensor,
    mask: Tensor | None,
    scale: float,
    pre_tokens: int,
    next_tokens: int,
    sparse_mode: int,
) -> tuple[Tensor, Tensor, Tensor]:
    scores = torch.matmul(q, k.transpose(1, 2)) * scale
    if mask is not None and sparse_mode <= ALL_MASK:
        mask = mask[: scores.size(1), : scores.size(2)]
    return softmax_of(scores, mask, pre_tokens, next_tokens, sparse_mode)


def packed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    atten_mask: Tensor | None,
    actual_seq_q_len: list[int],
    actual_seq_kv_len: list[int],
    scale_value: float,
    pre_tokens: int,
    next_tokens: int,
    head_num: int,
    sparse_mode: int,
) -> tuple[Tensor, Tensor, None, Tensor]:
    """The statistics lie head by head within each sequence, whatever their shape says."""
    queries = unpacked(query, "TND", head_num, without_padding(actual_seq_q_len))
    keys = sequences_of(key, head_num, actual_seq_kv_len, len(queries))
    values = sequences_of(value, head_num, actual_seq_kv_len, len(queries))
    results: list[Tensor] = []
    peaks: list[Tensor] = []
    totals: list[Tensor] = []
    for i, q in enumerate(queries):
        weights, peak, total = packed_softmax(
            q, keys[i], atten_mask, scale_value, pre_tokens, next_tokens, sparse_mode
        )
        results.append(torch.matmul(weights, values[i]))
        peaks.append(peak.flatten().repeat_interleave(STATISTIC_COPIES))
        totals.append(total.flatten().repeat_interleave(STATISTIC_COPIES))
    return torch.cat(peaks), torch.cat(totals), None, packed(results, "TND", query.size(0))


def summed_over_groups(gradients: list[Tensor], x: Tensor) -> Tensor:
    return packed(gradients, "TND", x.size(0))[0].unflatten(1, [x.size(1), -1]).sum(2)


def packed_attention_grad(
    query: Tensor,
    key_in: Tensor,
    value: Tensor,
    dy: Tensor,
    atten_mask: Tensor | None,
    actual_seq_q_len: list[int],
    actual_seq_kv_len: list[int],
    scale_value: float,
    pre_tokens: int,
    next_tokens: int,
    head_num: int,
    sparse_mode: int,
) -> tuple[Tensor, Tensor, Tensor, None]:
    ends = without_padding(actual_seq_q_len)
    queries, d_results = unpacked(query, "TND", head_num, ends), unpacked(dy, "TND", head_num, ends)
    keys = sequences_of(key_in, head_num, actual_seq_kv_len, len(ends))
    values = sequences_of(value, head_num, actual_seq_kv_len, len(ends))
    dq: list[Tensor] = []
    dk: list[Tensor] = []
    dv: list[Tensor] = []
    for i, q in enumerate(queries):
        weights = packed_softmax(
            q, keys[i], atten_mask, scale_value, pre_tokens, next_tokens, sparse_mode
        )[0]
        d_weights = torch.matmul(d_results[i], values[i].transpose(1, 2))
        d_scores = weights * (d_weights - (d_weights * weights).sum([2], True)) * scale_value
        dq.append(torch.matmul(d_scores, keys[i]))
        dk.append(torch.matmul(d_scores.transpose(1, 2), q))
        dv.append(torch.matmul(weights.transpose(1, 2), d_results[i]))
    of_query = summed_over_groups(dq, query)
    return of_query, summed_over_groups(dk, key_in), summed_over_groups(dv, value), None


def sequences_fit(
    query: Tensor,
    key: Tensor,
    atten_mask: Tensor | None,
    actual_seq_q_len: list[int],
    actual_seq_kv_len: list[int],
    head_num: int,
    sparse_mode: int,
) -> None:
    """The sequences end with the tokens. In sparseMode 2 to 4, attenMask is 2048 square."""
    require_between("the rank of query", query.dim(), 3, 3)
    require_between("headNum", head_num, query.size(1), query.size(1))
    require_multiple("headNum", head_num, key.size(1))
    require_same_type("key", key, "query", query)
    if len(actual_seq_q_len) != len(actual_seq_kv_len):
        refuse("actualSeqQLen and actualSeqKvLen must have the same number of entries")
    require_between("the last of actualSeqQLen", max(actual_seq_q_len), 0, query.size(0))
    require_between("the last of actualSeqKvLen", max(actual_seq_kv_len), 0, key.size(0))
    if max(actual_seq_q_len) < query.size(0):
        sim.not_modelled("tokens beyond the last sequence")
    if sparse_mode > ALL_MASK and sparse_mode <= BAND:
        require_shape("attenMask", atten_mask, COMPRESSED_MASK)


def gradients_sequences_fit(
    query: Tensor,
    key_in: Tensor,
    atten_mask: Tensor | None,
    actual_seq_q_len: list[int],
    actual_seq_kv_len: list[int],
    head_num: int,
    sparse_mode: int,
) -> None:
    """The sequences end with the tokens. In sparseMode 2 to 4, attenMask is 2048 square."""
    sequences_fit(
        query, key_in, atten_mask, actual_seq_q_len, actual_seq_kv_len, head_num, sparse_mode
    )


def attention_update(lse: list[Tensor], local_out: list[Tensor]) -> tuple[Tensor, Tensor]:
    parts = torch.stack(lse)
    total = parts.logsumexp([0])
    return ((parts - total).exp().unsqueeze(-1) * torch.stack(local_out)).sum(0), total


def parts_fit(lse: list[Tensor], local_out: list[Tensor]) -> None:
    """Each part has a row for each lse, of 8 to 512 features in steps of 8."""
    require_between("the number of parts", len(lse), 1, 16 if sim.chip() == "950" else 128)
    require_between("the length of localOut", len(local_out), len(lse), len(lse))
    require_between("the head size", local_out[0].size(-1), 8, 512)
    require_multiple("the head size", local_out[0].size(-1), 8)
    for i, part in enumerate(local_out):
        require_shape("localOut", part, [lse[i].numel(), local_out[0].size(-1)])


def gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    beta: Tensor,
    initial_state: Tensor,
    actual_seq_lengths: Tensor,
    g: Tensor | None,
    scale_value: float,
) -> tuple[Tensor, Tensor]:
    """Token by token, which gives what a card's chunks give. A state is [head, Dv, Dk]."""
    group = value.size(1) // key.size(1)
    queries = query.repeat_interleave(group, 1).unsqueeze(3) * scale_value
    keys = key.repeat_interleave(group, 1).unsqueeze(3)
    results, states = torch.zeros_like(value), initial_state.clone()
    start = 0
    for i, length in enumerate(ints(actual_seq_lengths)):
        state = states[i]
        for token in range(start, start + length):
            if g is not None:
                state.mul_(g[token].exp().reshape([-1, 1, 1]))
            error = value[token].unsqueeze(2) - torch.bmm(state, keys[token])
            state.baddbmm_(error * beta[token].reshape([-1, 1, 1]), keys[token].transpose(1, 2))
            results[token] = torch.bmm(state, queries[token]).squeeze(2)
        start += length
    return results, states


def states_fit(
    key: Tensor, value: Tensor, initial_state: Tensor, actual_seq_lengths: Tensor
) -> None:
    """At most 64 heads of at most 128 features, and a state for each sequence."""
    require_between("the number of heads of value", value.size(1), 1, 64)
    require_multiple("the number of heads of value", value.size(1), key.size(1))
    require_between("the head size of key", key.size(2), 1, 128)
    require_between("the head size of value", value.size(2), 1, 128)
    shape = [actual_seq_lengths.numel(), value.size(1), value.size(2), key.size(2)]
    require_shape("initialState", initial_state, shape)


PACKED_OPTIONS = (
    "prefixOptional: int[]?, actualSeqQLenOptional: int[], actualSeqKvLenOptional: int[], "
    f"{attention.OPTIONS}, innerPrecise: int, sparseMode: int"
)
PACKED_ONLY: dict[str, Collection[object]] = {
    "dropMaskOptional": ABSENT,
    "paddingMaskOptional": ABSENT,
    "keepProb": [1.0],
    "inputLayout": ["TND"],
    "sparseMode": range(BAND + 1),
}
PACKED_IGNORED = {name: attention.IGNORED[name] for name in ["prefixOptional", "innerPrecise"]}

ROWS = [
    op(
        "FlashAttentionVarLenScore",
        f"query, key, value, realShiftOptional: Tensor?, {attention.MASKS}, {PACKED_OPTIONS}, "
        f"{attention.RESULTS}",
        packed_attention,
        rules=[sequences_fit],
        only={"realShiftOptional": ABSENT, **PACKED_ONLY},
        ignored=PACKED_IGNORED,
    ),
    op(
        "FlashAttentionUnpaddingScoreGrad",
        f"query, keyIn, value, dy, pseShiftOptional: Tensor?, {attention.MASKS}, "
        f"{attention.optional(attention.SAVED)}, {PACKED_OPTIONS}, {attention.GRADIENTS}, "
        "dpseOut: Out?",
        packed_attention_grad,
        rules=[gradients_sequences_fit],
        only={"pseShiftOptional": ABSENT, **PACKED_ONLY},
        ignored={**PACKED_IGNORED, **attention.COMPUTED_ANEW},
    ),
    op(
        "AttentionUpdate",
        "lse: Tensor[], localOut: Tensor[], updateType: int, out, lseOut: Out?",
        attention_update,
        rules=[parts_fit],
        allowed={"updateType": [0, 1]},
        ignored={"updateType": "it only says whether lseOut is given"},
    ),
    op(
        "ChunkGatedDeltaRule",
        "query, key, value, beta, initialState, actualSeqLengths, gOptional: Tensor?, "
        "scaleValue: float, out, finalState: Out",
        gated_delta_rule,
        in_float32=True,
        rules=[states_fit],
    ),
]
