import torch
import torch_npu
from agreement import agree, with_gradients
from attention import compressed_mask, reference

from serving.caches import in_pieces
from serving.samples import IS_950, close, halves, int32s


def attended(q, k, v, lengths, key_lengths=None, is_causal=False):
    """Of packed [token, head, feature] tensors. The last query sees every key."""
    results = []
    keys, values = (x.split(key_lengths or lengths) for x in (k, v))
    for sequence in zip(q.split(lengths), keys, values, strict=True):
        rows, columns = len(sequence[0]), len(sequence[1])
        mask = torch.ones(rows, columns).tril(columns - rows).bool() if is_causal else None
        by_head = (x.transpose(0, 1) for x in sequence)
        results.append(reference(*by_head, mask, scale=0.2).transpose(0, 1))
    return torch.cat(results)


# Two sequences, of 20 tokens and 3, in blocks of 16.
TABLE, HELD = int32s([2, 0], [3, 1]), [20, 3]


def held(cache):
    return torch.cat([cache[2], cache[0, :4], cache[3, :3]])


def check_packed_attention():
    if IS_950:  # it calls a later version, in which TND is not modelled
        return
    ends = {"actual_seq_qlen": [3, 8], "actual_seq_kvlen": [3, 8]}
    close(
        "training attention in TND",
        lambda q, k, v: torch_npu.npu_fusion_attention(
            q, k, v, 4, "TND", atten_mask=compressed_mask(), scale=0.2, sparse_mode=3, **ends
        )[0],
        lambda q, k, v: attended(q, k, v, [3, 5], is_causal=True),
        *(halves(8, 4, 32), halves(8, 2, 32), halves(8, 2, 32)),
    )
    # An empty sequence, one with no key, and one with more keys than queries.
    ends = {"actual_seq_qlen": [3, 3, 4, 8], "actual_seq_kvlen": [3, 3, 3, 9]}
    options = {"atten_mask": compressed_mask(), "scale": 0.2, "sparse_mode": 3, **ends}
    agree(
        "the gradient of attention in TND",
        with_gradients(lambda *x: torch_npu.npu_fusion_attention(*x, 4, "TND", **options)[0]),
        with_gradients(lambda *x: attended(*x, [3, 0, 1, 4], [3, 0, 0, 6], is_causal=True)),
        *(torch.randn(8, 4, 32), torch.randn(9, 2, 32), torch.randn(9, 2, 32)),
    )


def check_cache_in_pieces():
    def from_pieces(q, keys, values):
        pieces = [in_pieces(x).unflatten(1, [2, -1]) for x in (keys, values)]
        return torch_npu.npu_fused_infer_attention_score(
            *(q, *pieces),
            actual_seq_lengths=[1, 2],
            actual_seq_lengths_kv=HELD,
            scale=0.2,
            block_table=TABLE.npu(),
            block_size=16,
            input_layout="TND",
            num_heads=4,
            num_key_value_heads=2,
        )[0]

    close(
        "attention to a cache in pieces",
        from_pieces,
        lambda q, keys, values: attended(q, held(keys), held(values), [1, 1], HELD),
        *(halves(2, 4, 128), *halves(2, 4, 16, 2, 128)),
    )


def check_joined_attention():
    scores, values = torch.randn(5, 12), torch.randn(12, 16)
    parts = list(zip(scores.split(4, 1), values.split(4), strict=True))
    close(
        "parts of a softmax",
        lambda sums, results: torch_npu.npu_attention_update(sums, results, 1),
        lambda *_: (scores.softmax(1) @ values, scores.logsumexp(1)),
        [part.logsumexp(1) for part, _ in parts],
        [part.softmax(1) @ value for part, value in parts],
    )


def check_gated_delta_rule():
    def fused(q, k, v, beta, states, decay):
        options = {"beta": beta, "initial_state": states, "g": decay, "scale": 0.5}
        lengths = int32s(2, 3).npu()
        return torch_npu.npu_chunk_gated_delta_rule(q, k, v, actual_seq_lengths=lengths, **options)

    def plain(q, k, v, beta, states, decay):
        results = []
        for token, sequence in enumerate([0, 0, 1, 1, 1]):
            key, rate = k[token, 0], beta[token, :, None, None]
            forgetting = torch.eye(16) - rate * torch.outer(key, key)
            kept = decay[token, :, None, None].exp() * states[sequence] @ forgetting
            states[sequence] = kept + rate * v[token, :, :, None] * key
            results.append(0.5 * states[sequence] @ q[token, 0])
        return torch.stack(results), states

    shapes = [(5, 1, 16), (5, 1, 16), (5, 2, 32), (5, 2), (2, 2, 32, 16)]
    tensors = [(torch.randn(shape) / 4).bfloat16() for shape in shapes]
    close("gated delta rule", fused, plain, *tensors, -torch.rand(5, 2))


def check_selection():
    def likeliest(logits, p, k):
        kept = torch.full_like(logits, -torch.inf)
        for row in range(len(logits)):
            values, tokens = logits[row].topk(int(k[row]))
            mass_before = values.softmax(0).cumsum(0) - values.softmax(0)
            kept[row, tokens[mass_before < p[row]]] = values[mass_before < p[row]]
        return kept

    limits = torch.tensor([0.5, 0.9, 0.01]), int32s(50, 7, 3)
    close("top k and top p", torch_npu.npu_top_k_top_p, likeliest, torch.randn(3, 50), *limits)

    def best_keys(q, k, weights):
        scores = (torch.einsum("bqhd,bkd->bqhk", q, k[:, :, 0]).relu() * weights[..., None]).sum(2)
        is_seen = torch.ones(3, 40).tril(37).bool()
        return scores.where(is_seen, -torch.inf).topk(8).indices[:, :, None]

    close(
        "indexer",
        lambda *tensors: torch_npu.npu_lightning_indexer(*tensors, sparse_count=8)[0],
        *(best_keys, halves(2, 3, 64, 128), halves(2, 40, 1, 128), halves(2, 3, 64)),
    )
