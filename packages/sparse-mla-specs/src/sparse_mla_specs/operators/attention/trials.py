"""The built-in calls of the served forms, written as cases of `sparse_flash_mla`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from sparse_mla_specs.generation.case_builder import make_case
from sparse_mla_specs.operators.base import Arguments, Kernel, Trial
from sparse_mla_specs.spec.models import MODELS
from sparse_mla_specs.spec.signature import HEAD_DIM, LAYOUT_PAIRS, MODES, PHYSICAL_INDICES, WINDOW

_DENSE_MODES = ("SWA", "HCA", "CSA")
_WINDOW_KEYS, _DRAFT_TOKENS = 128, 7
ragged = partial(make_case, q_lengths=[2, 1, 3], kv_lengths=[2310, 129, 9])


def served_trials() -> list[Trial]:
    """What every form takes: paged pools, a window of 128 keys, and the models' heads."""
    cases = [
        *(make_case(f"{name}-{mode}-decode", mode, [2] * 3, [8192, 2051, 127], heads=model.heads,
                    cmp_topk=model.topk)
          for name, model in MODELS.items() for mode in _DENSE_MODES),
        make_case("V4-Flash-CSA-prefill", "CSA", [40, 9], [2100, 9]),
        ragged("BSND", "CSA", q_lengths=[2] * 3, layout_q="BSND"),
        ragged("strided-pages", "CSA", page_sizes=(48, 16), page_gap=3),
    ]  # fmt: skip
    return [Trial(make_case("ragged", "CSA", [2, 1], [700, 9]), "quick"), *map(Trial, cases)]


def fp8_trials() -> list[Trial]:
    def sized(name: str, q: float, kv: float) -> Trial:
        ranges = {"q": (-q, q), "ori_kv": (-kv, kv), "cmp_kv": (-kv, kv)}
        scale = 4 * HEAD_DIM**-0.5 / (q * kv)
        return Trial(ragged(name, "CSA", ranges=ranges, softmax_scale=scale))

    short = ragged("short-lists", "CSA")
    return [
        *served_trials(),
        sized("largest-scales", 2.0**-90, 2.0**100),
        sized("smallest-scales", 2.0**100, 2.0**-100),
        Trial(replace(short, recipe=replace(short.recipe, short_lists=["cmp"]))),
        Trial(ragged("extreme-sinks", "CSA", ranges={"sinks": (-100, 100)})),
        Trial(ragged("offsets-past-2^32", "CSA", unused_rows=(2**32 // 584 + 128,) * 2)),
    ]


def layout_trials(paged_only: bool) -> list[Trial]:
    """What a form with all the arguments of `sparse_flash_mla` takes besides."""
    cases = [
        make_case(f"{mode}-{layout_q}-{layout_kv}", mode, [2, 2], [700, 9], heads=8,
                  layout_q=layout_q, layout_kv=layout_kv, page_sizes=(7, 16))
        for mode in MODES
        for layout_q, layout_kv in (LAYOUT_PAIRS[3:] if paged_only else LAYOUT_PAIRS[:2])
    ]  # fmt: skip
    return [Trial(case) for case in cases]


def v4_1_trials() -> list[Trial]:
    return [
        Trial(ragged("V4.1-Flash-SWA", "SWA"), "quick"),
        *(Trial(ragged(f"V4.1-Flash-ratio-{ratio}", "CSA", cmp_ratio=ratio)) for ratio in (1, 2)),
    ]


def draft_trial() -> Trial:
    case = make_case(
        "draft-step",
        "ORI_SPARSE",
        [_DRAFT_TOKENS] * 2,
        [900, 150],
        heads=8,
        ori_topk=256,
        ori_mask_mode=WINDOW,
        ori_win_left=_WINDOW_KEYS + _DRAFT_TOKENS - 1,
        topk_value_mode=PHYSICAL_INDICES,
        poison=None,
    )
    return Trial(case, run=_draft_step, namespaces=("_C_ascend", "npu"))


def _draft_step(kernel: Kernel, arguments: Arguments) -> Sequence[Any]:
    """Each draft token sees the window and all the other drafts, through a list of pool rows."""
    lists, page_size = arguments["ori_sparse_indices"], arguments["ori_kv"].shape[1]
    lists.fill_(-1)
    for sequence, (first, end) in enumerate(pairwise(arguments["cu_seqlens_q"].tolist())):
        length = int(arguments["seqused_kv"][sequence])
        positions = torch.arange(length - (end - first) - _WINDOW_KEYS, length)
        pages = arguments["ori_block_table"][sequence, positions // page_size]
        lists[first:end, 0, : len(positions)] = pages * page_size + positions % page_size
    return kernel(arguments)
