"""The indexer's built-in cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate

import torch

from sparse_mla_specs.generation.case import Case, TensorSpec
from sparse_mla_specs.generation.inputs import Recipe
from sparse_mla_specs.operators.base import Trial
from sparse_mla_specs.operators.indexer.call import INDEX_DIM, SCALE_DTYPES
from sparse_mla_specs.spec.models import MODELS
from sparse_mla_specs.spec.signature import CAUSAL, NO_MASK

HEADS = 64
QUERY_DTYPES = {"950": torch.float8_e4m3fn, "a2": torch.int8, "a3": torch.int8}
# vllm-ascend issue 16870: with pages this far apart, a scale's offset left int32 at page 29,077.
SERVED_PAGE_STRIDE = 73_856


def indexer_case(
    name: str,
    q_lengths: Sequence[int],
    kv_lengths: Sequence[int],
    *,
    chip: str = "950",
    heads: int = HEADS,
    topk: int = 512,
    ratio: int = 4,
    mask: int = CAUSAL,
    packed: bool = True,
    page_size: int = 128,
    page_stride: int | None = None,
    unused_pages: int = 0,
    ranges: Mapping[str, Sequence[float]] | None = None,
) -> Case:
    """`kv_lengths` count tokens. `page_stride` counts scales; keys lie twice as far apart."""
    dtype = QUERY_DTYPES[chip]
    scale_dtype, batch = SCALE_DTYPES[dtype], len(q_lengths)
    tokens = (sum(q_lengths),) if packed else (batch, max(q_lengths))
    pages = [-(-(length // ratio) // page_size) for length in kv_lengths]
    pool = (unused_pages + sum(pages) + 1, page_size, 1)
    key_strides = (2 * page_stride, INDEX_DIM, INDEX_DIM, 1) if page_stride else None
    scale_strides = (page_stride, 1, 1) if page_stride else None
    tensors = {
        "query": TensorSpec((*tokens, heads, INDEX_DIM), dtype),
        "key": TensorSpec((*pool, INDEX_DIM), dtype, key_strides),
        "weights": TensorSpec((*tokens, heads), scale_dtype),
        "query_dequant_scale": TensorSpec((*tokens, heads), scale_dtype),
        "key_dequant_scale": TensorSpec(pool, scale_dtype, scale_strides),
        "actual_seq_lengths_query": TensorSpec((batch,), torch.int32),
        "actual_seq_lengths_key": TensorSpec((batch,), torch.int32),
        "block_table": TensorSpec((batch, max(1, *pages)), torch.int32),
    }
    attributes = {
        "query_quant_mode": 0,
        "key_quant_mode": 0,
        "layout_query": "TND" if packed else "BSND",
        "layout_key": "PA_BSND",
        "sparse_count": topk,
        "sparse_mode": mask,
        "cmp_ratio": ratio,
    }
    values = {
        "actual_seq_lengths_query": list(accumulate(q_lengths) if packed else q_lengths),
        "actual_seq_lengths_key": list(kv_lengths),
    }
    recipe = Recipe(values, ranges or {}, sparse_pools=unused_pages > 0)
    return Case(name, tensors, attributes, recipe)


def indexer_trials(chip: str) -> list[Trial]:
    case = partial(indexer_case, chip=chip)
    ragged = partial(case, q_lengths=[3, 1, 6], kv_lengths=[9001, 2700, 9])
    far = partial(ragged, page_stride=SERVED_PAGE_STRIDE)
    edges = [edge + step for edge in (512, 640, 2048, 4096) for step in (-1, 0, 1)]
    standard = [
        *(case(f"{name}-decode", [2] * 3, [131072, 20011, 517], topk=model.topk)
          for name, model in MODELS.items()),
        case("prefill", [70, 33], [2100, 33]),
        case("tile-edges", [1] * len(edges), [4 * keys for keys in edges]),
        case("residuals", [5] * 4, [2400, 2401, 2402, 2403]),
        case("empty-sequences", [0, 2, 1, 0], [300, 2500, 3, 0]),
        case("73-sequences", [1] * 73, range(2100, 2173), page_size=16),
        case("BSND", [3, 3], [5000, 130], packed=False),
        case("positions-past-2^16", [1], [4 * (2**16 + 9000)]),
        ragged("no-mask", mask=NO_MASK),
        ragged("ratio-1", ratio=1),
        ragged("ratio-128", ratio=128, topk=16),
        *(ragged(f"top-{topk}", topk=topk) for topk in (1, 2047, 2048)),
        *(ragged(f"page-size-{size}", page_size=size) for size in (16, 48, 1024)),
        far("strided-pages"),
        far("scale-offsets-past-2^31", unused_pages=2**31 // SERVED_PAGE_STRIDE + 1),
        ragged("page-ids-past-2^16", page_size=16, unused_pages=2**16),
        *(ragged(name, ranges=ranges) for name, ranges in _extremes(QUERY_DTYPES[chip]).items()),
    ]  # fmt: skip
    return [Trial(ragged("ragged"), "quick"), *map(Trial, standard)]


def _extremes(dtype: torch.dtype) -> dict[str, dict[str, tuple[float, float]]]:
    """A weight times its scale must fit the scales' dtype, and a score float32."""
    lowest, largest, smallest = (
        (-128, 65504, 2**-15) if dtype == torch.int8 else (-448, 1e25, 1e-25)
    )
    return {
        "largest-products": {"query": (lowest, lowest), "key": (lowest, lowest + 40)},
        "largest-weights": {"weights": (-largest, largest)},
        "largest-query-scales": {"query_dequant_scale": (0, largest)},
        "largest-key-scales": {"key_dequant_scale": (largest / 4, largest)},
        "smallest-key-scales": {"key_dequant_scale": (smallest / 4, smallest)},
        "negative-scores": {"weights": (-1, -0.1)},
        "all-scores-equal": {"weights": (0, 0)},
    }
