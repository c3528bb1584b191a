import torch
import torch_npu

from serving.caches import SLOTS, turned, written
from serving.samples import close, halves, int32s
from serving.sequences import HELD, TABLE, attended, held


def check_updates_in_place():
    def accumulate(total, x, weight):
        torch_npu._npu_matmul_add_fp32(x, weight, total)
        return total

    factors = halves(8, 16), halves(8, 32)
    close("ATB's Linear", accumulate, lambda t, x, w: t + x.T @ w, torch.randn(16, 32), *factors)

    def rotate(positions, q, k, table):
        torch_npu._npu_rotary_embedding(positions, q, k, 32, table, True)
        return q, k

    def plain(positions, q, k, table):
        angles = torch.complex(*table[positions, None].chunk(2, -1))
        return [turned(x.view(5, -1, 32), angles).flatten(1) for x in (q, k)]

    tensors = torch.randint(9, [5]), halves(5, 128), halves(5, 64), halves(9, 32)
    close("ATB's Rope", rotate, plain, *tensors)

    def store(key, value, keys, values):
        torch_npu._npu_reshape_and_cache(key, value, keys, values, SLOTS.npu())
        return keys, values

    close(
        "ATB's ReshapeAndCache",
        store,
        lambda key, value, keys, values: (written(keys, key), written(values, value)),
        *(*halves(2, 4, 2, 32), *halves(2, 4, 16, 2, 32)),
    )


def into_out(function, *arguments, **options):
    def run(q, k, v):
        out = torch.empty_like(q)
        function(q, k, v, *arguments, out=out, **options)
        return out

    return run


def causal_bias(queries, keys, width):
    return torch.full([queries, width], -torch.inf).triu(keys - queries + 1).half().npu()


def check_self_attention():
    tensors, options = (halves(8, 4, 32), *halves(2, 8, 2, 32)), (int32s(3, 5), 0.2, 4, 2)
    for function in (torch_npu._npu_flash_attention_unpad, torch_npu._npu_flash_attention_unpad_v2):
        fused = into_out(function, *options)
        close(function.__name__, fused, lambda *qkv: attended(*qkv, [3, 5]), *tensors)
    close(
        "ATB's causal attention",
        into_out(torch_npu._npu_flash_attention, causal_bias(5, 5, 5), *options),
        lambda *qkv: attended(*qkv, [3, 5], is_causal=True),
        *tensors,
    )


def check_paged_attention():
    caches, table, lengths = halves(2, 4, 16, 2, 32), TABLE.npu(), int32s(*HELD)

    def decode(q, keys, values):
        arguments = (q, keys, values, 2, 4, 0.2, table, lengths, torch.empty_like(q))
        workspace = torch_npu._npu_paged_attention_get_workspace(*arguments)
        torch_npu._npu_paged_attention(*arguments, workspace=workspace)
        return arguments[-1]

    close(
        "ATB's decode",
        decode,
        lambda q, keys, values: attended(q, held(keys), held(values), [1, 1], HELD),
        *(halves(2, 4, 32), *caches),
    )
    mask = torch.cat([causal_bias(4, 20, 20), causal_bias(2, 3, 20)])
    options = (table, lengths, mask, int32s(4, 2), 2, 4, 0.2)
    close(
        "ATB's chunked prefill",
        into_out(torch_npu._npu_paged_attention_splitfuse, *options),
        lambda q, keys, values: attended(q, held(keys), held(values), [4, 2], HELD, True),
        *(halves(6, 4, 32), *caches),
    )
