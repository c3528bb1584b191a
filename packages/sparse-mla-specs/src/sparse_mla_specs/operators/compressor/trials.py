"""The compressor's built-in cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, cycle
from typing import Any

import torch

from sparse_mla_specs.generation.case import Case, TensorSpec
from sparse_mla_specs.generation.inputs import Recipe
from sparse_mla_specs.operators.base import Arguments, Kernel, Trial
from sparse_mla_specs.operators.checks import wrong_form
from sparse_mla_specs.operators.compressor.call import INTERLEAVED, CompressorCall, output_rows
from sparse_mla_specs.spec.models import MODELS

# (cmp_ratio, D) of the compressors for CSA, for its indexer, and for HCA.
KINDS = {"C4A": (4, 512), "C4Li": (4, 128), "C128A": (128, 512)}
ROPE_DIM = 64


def compressor_case(
    name: str,
    lengths: Sequence[int],
    starts: Sequence[int],
    *,
    chip: str = "950",
    ratio: int = 4,
    dim: int = 128,
    hidden: int = 1024,
    dtype: torch.dtype = torch.bfloat16,
    page_size: int = 8,
    packed: bool = True,
    padding: int = 0,
    ranges: Mapping[str, Sequence[float]] | None = None,
) -> Case:
    """Each sequence brings `lengths` tokens, after `starts` that earlier calls have seen."""
    coff, batch = 2 if ratio == 4 else 1, len(lengths)
    room = [length + padding for length in lengths]
    tokens = (sum(room),) if packed else (batch, max(room))
    rope = TensorSpec((*output_rows(tokens, batch, ratio), ROPE_DIM), torch.float32)
    weights, per_sequence = (
        TensorSpec((coff * dim, hidden), dtype),
        TensorSpec((batch,), torch.int32),
    )
    pages = 1 + sum((length + coff * ratio) // page_size + 2 for length in lengths)
    tensors = {
        "x": TensorSpec((*tokens, hidden), dtype),
        "wkv": weights,
        "wgate": weights,
        "state_cache": TensorSpec((pages, page_size, 2 * coff * dim), torch.float32),
        "ape": TensorSpec((ratio, coff * dim), torch.float32),
        "norm_weight": TensorSpec((dim,), torch.float32 if chip == "950" else dtype),
        "rope_sin": rope,
        "rope_cos": rope,
        "state_block_table": TensorSpec(
            (batch, -(-(max(starts) + max(room)) // page_size)), torch.int32
        ),
        "start_pos": per_sequence,
    }
    if packed:
        tensors["cu_seqlens"] = TensorSpec((batch + 1,), torch.int32)
    if padding or not packed:
        tensors["seqused"] = per_sequence
    attributes = {
        "rope_head_dim": ROPE_DIM,
        "cmp_ratio": ratio,
        "coff": coff,
        "norm_eps": 1e-6,
        "rotary_mode": INTERLEAVED,
        "cache_mode": 1,
    }
    values = {"cu_seqlens": [0, *accumulate(room)], "seqused": lengths, "start_pos": starts}
    return Case(name, tensors, attributes, Recipe(values, ranges or {}))


def in_chunks(sizes: Sequence[int], kernel: Kernel, arguments: Arguments) -> Sequence[Any]:
    """Feed packed sequences in pieces, through the kernel's own state, and join the outputs."""
    call = CompressorCall(**arguments)
    chunks, ratio = call.chunks(), call.cmp_ratio
    out, state = torch.zeros(call.output_shape, dtype=call.x.dtype), call.state_cache
    done, size = 0, cycle(sizes)
    while done < max(len(chunk.tokens) for chunk in chunks):
        piece = slice(done, done := done + next(size))
        tokens: list[int] = []
        rows: list[int] = []
        offsets, starts = [0], []
        for chunk in chunks:
            positions, keys_before = chunk.positions[piece], chunk.positions.start // ratio
            tokens += chunk.tokens[piece]
            rows += chunk.rows[
                positions.start // ratio - keys_before : positions.stop // ratio - keys_before
            ]
            offsets.append(len(tokens))
            starts.append(positions.start)
        (room,) = output_rows((len(tokens),), call.batch, ratio)
        padded_rows = rows + [0] * (room - len(rows))
        step = {
            "x": call.x[tokens],
            "state_cache": state,
            "rope_sin": call.rope_sin[padded_rows],
            "rope_cos": call.rope_cos[padded_rows],
            "cu_seqlens": torch.tensor(offsets, dtype=torch.int32),
            "start_pos": torch.tensor(starts, dtype=torch.int32),
        }
        keys, state = kernel(arguments | step)
        if problem := wrong_form("cmp_kv", keys, (room, call.dim), call.x.dtype):
            raise AssertionError(problem)
        out[rows] = keys[: len(rows)]
    return out, state


def _without_spent_pages(kernel: Kernel, arguments: Arguments) -> Sequence[Any]:
    """In a prefill, a server gives pages only to the tokens that a later key draws on."""
    call = CompressorCall(**arguments)
    for chunk in call.chunks():
        spent = max(call.window_start(chunk.positions.stop), 0) // call.state_cache.shape[1]
        call.state_block_table[chunk.sequence, :spent] = 0
    return kernel(arguments)


def compressor_trials(chip: str) -> list[Trial]:
    case = partial(compressor_case, chip=chip)
    ragged = partial(case, lengths=[14, 1, 6], starts=[0, 7, 21])
    trials = [Trial(ragged("chunks"), "quick", partial(in_chunks, [5, 1, 8]))]
    for kind, (ratio, dim) in KINDS.items():
        sized = partial(case, ratio=ratio, dim=dim)
        prefill = partial(sized, lengths=[2 * ratio + 11, ratio, 3], starts=[0, 0, 0])
        steps = sized(f"{kind}-single-steps", [10, 10], [ratio - 4, 2 * ratio - 1])
        decode = partial(sized, lengths=[2] * 5, starts=[ratio * 9 + at for at in range(-3, 2)])
        trials += [
            Trial(prefill(f"{kind}-prefill"), run=_without_spent_pages),
            Trial(prefill(f"{kind}-chunks"), run=partial(in_chunks, [ratio - 1, 2, ratio + 3])),
            Trial(steps, run=partial(in_chunks, [1])),
            Trial(prefill(f"{kind}-fp16-BSH", dtype=torch.float16, packed=False)),
            *(Trial(decode(f"{name}-{kind}-decode", hidden=model.hidden))
              for name, model in MODELS.items()),
        ]  # fmt: skip
    edges = [
        case("long-prefill", [1030, 257], [0, 130]),
        case("empty-sequences", [0, 9, 0, 2], [5, 0, 0, 6]),
        case("73-sequences", [1] * 73, range(73)),
        case("positions-past-2^20", [9, 5], [2**20 + 2, 2**16 - 3]),
        ragged("padding", padding=3),
        *(ragged(f"hidden-{hidden}", hidden=hidden) for hidden in (1536, 10240)),
        *(ragged(f"page-size-{size}", page_size=size) for size in (1, 16, 1024)),
        *(ragged(name, dtype=dtype, ranges=ranges) for name, dtype, ranges in _EXTREMES),
    ]
    return trials + [Trial(edge) for edge in edges]


def _within(**sizes: float) -> dict[str, tuple[float, float]]:
    return {name: (-size, size) for name, size in sizes.items()}


_EXTREMES = (
    ("largest-x-fp16", torch.float16, _within(x=65504, wkv=1, wgate=2**-19)),
    ("largest-weights-fp16", torch.float16, _within(x=2**-19, wkv=65504, wgate=65504)),
    ("largest-x-bf16", torch.bfloat16, _within(x=2**100, wkv=2**-60, wgate=2**-103)),
    ("values-below-epsilon", torch.bfloat16, _within(wkv=2**-14)),
    ("zero-x", torch.bfloat16, _within(x=0)),
    ("largest-ape", torch.bfloat16, {"ape": (998, 1002)}),
    ("lowest-ape", torch.bfloat16, {"ape": (-1002, -998)}),
    ("largest-norm-weight-fp16", torch.float16, _within(norm_weight=4096)),
    ("largest-state", torch.bfloat16, _within(state_cache=1e5)),
)
