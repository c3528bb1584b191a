"""Lengths at the edges of tiles, windows and pages, and the limits of each attribute."""

import math
from functools import partial

import pytest
import torch

from sparse_mla_specs import make_case
from sparse_mla_specs.spec.signature import LAYOUT_PAIRS, MODES

small = partial(make_case, heads=4)
ragged = partial(small, q_lengths=[4, 1, 7], kv_lengths=[700, 128, 5])


def around(*edges):
    return [edge + step for edge in edges for step in (-1, 0, 1)]


LENGTHS = [
    small("window", "SWA", [2] * 9, around(1, 128, 256)),
    small("causal-tiles", "SWA", [2] * 9, around(128, 512, 1024), ori_mask_mode=3),
    small("list-tiles", "CSA", [3] * 9, around(4 * 128, 4 * 512, 4 * 640), cmp_topk=640),
    small("list-tiles-1024", "CSA", [1] * 9, [4 * keys for keys in around(128, 512, 1024)],
          cmp_topk=1024),
    small("hca-tiles", "HCA", [2] * 9, around(128, 128 * 128, 128 * 129)),
    small("residuals", "CSA", [6] * 4, [200, 201, 202, 203]),
    small("hca-residuals", "HCA", [3] * 4, [256, 257, 258, 383]),
    small("empty-sequences", "CSA", [0, 3, 0, 2, 0], [40, 300, 0, 0, 7]),
    small("more-queries-than-keys", "CSA", [9, 4], [3, 4], layout_q="BSND", layout_kv="BSND"),
    small("no-keys-at-all", "SWA", [2, 3], [0, 0]),
    small("prefill-from-nothing", "CSA", [133], [133]),
    small("query-blocks", "HCA", around(64), [400] * 3),
    small("ori-list-lengths", "ORI_SPARSE", [9], [900], ori_topk=513,
          values={"ori_topk_length": around(1, 128, 512)}),
]  # fmt: skip
PADDING = [
    *(ragged(f"{mode}-{layout_q}-{layout_kv}", mode, layout_q=layout_q, layout_kv=layout_kv,
             kv_lengths=[700, 128, 9], padding=2)
      for mode in MODES for layout_q, layout_kv in LAYOUT_PAIRS),
    ragged("lse-off", "SWA", kv_lengths=[700, 128, 9], layout_q="BSND", return_softmax_lse=False),
]  # fmt: skip
MASKS = [
    ragged("no-mask", "SWA", ori_mask_mode=0),
    ragged("own-key-only", "SWA", ori_win_left=0),
    ragged("looks-ahead", "SWA", ori_win_left=9, ori_win_right=2),
    ragged("open-left", "SWA", ori_win_left=-1, ori_win_right=1),
    ragged("open-right", "SWA", ori_win_left=130, ori_win_right=-1),
    ragged("hca-no-mask", "HCA", ori_mask_mode=0, cmp_mask_mode=0, cmp_ratio=8),
    ragged("csa-no-mask", "CSA", cmp_mask_mode=0),
    ragged("causal-lists", "ORI_CMP_SPARSE", ori_mask_mode=3, cmp_mask_mode=3),
    ragged("ori-list-in-window", "ORI_SPARSE", ori_mask_mode=4, ori_topk=64),
    *(ragged(f"csa-ratio-{ratio}", "CSA", cmp_ratio=ratio) for ratio in (1, 2, 3)),
]
STORAGE = [
    *(ragged(f"page-size-{size}", "CSA", page_sizes=(size, size)) for size in (1, 7, 16, 1024)),
    ragged("lists-without-lengths", "ORI_CMP_SPARSE", kv_lengths=[512] * 3,
           omit=["seqused_ori_kv", "seqused_cmp_kv"]),
    ragged("nan-in-unused-pages", "CSA", poison=math.nan, page_gap=3),
    ragged("nan-in-padding", "HCA", poison=math.nan, layout_q="BSND", layout_kv="BSND"),
]  # fmt: skip
VALUES = [
    *(ragged(f"heads-{heads}", "CSA", heads=heads) for heads in (1, 2, 16, 64, 128)),
    ragged("lse-off", "CSA", return_softmax_lse=False),
    ragged("small-scale", "SWA", softmax_scale=0.01),
    ragged("one-slot", "CSA", cmp_topk=1),
    ragged("sharp-softmax", "CSA", softmax_scale=1.0, ranges={"q": (-10, 10)}),
    ragged("sharp-softmax-fp16", "HCA", softmax_scale=1.0, dtype=torch.float16,
           ranges={"q": (-2, 2)}),
    ragged("flat-softmax", "CSA", ranges={"q": (0, 0)}),
    ragged("one-signed", "CSA", ranges={"ori_kv": (1, 3), "cmp_kv": (1, 3)}),
    ragged("extreme-sinks", "CSA", values={"sinks": [-100.0, 100.0, 0.0, 12.0]}),
    ragged("extreme-sinks-fp16", "SWA", dtype=torch.float16,
           values={"sinks": [-100.0, 100.0, 0.0, 12.0]}),
]  # fmt: skip
# On some chips, only later releases have these.
LATER = [
    *(ragged(f"heads-{heads}", "CSA", heads=heads) for heads in (3, 65)),
    ragged("csa-160-slots", "CSA", cmp_topk=160),
    ragged("physical-indices", "CSA", topk_value_mode=2),
    ragged("physical-without-tables", "ORI_CMP_SPARSE", topk_value_mode=2,
           omit=["ori_block_table", "cmp_block_table"]),
]  # fmt: skip


@pytest.mark.parametrize("case", LENGTHS)
def test_lengths(check, case):
    check(case)


@pytest.mark.parametrize("case", PADDING)
def test_padding(check, case):
    check(case)


@pytest.mark.parametrize("case", MASKS)
def test_masks(check, case):
    check(case)


@pytest.mark.parametrize("case", STORAGE)
def test_storage(check, case):
    check(case)


@pytest.mark.parametrize("case", VALUES)
def test_values(check, case):
    check(case)


@pytest.mark.level("full")
@pytest.mark.parametrize("case", LATER)
def test_later_features(check, case):
    check(case)


def test_same_inputs_give_the_same_bits(target, inputs, judge):
    case = ragged("repeated", "CSA")
    arguments = inputs(case)
    first = target(arguments)
    judge(case, first, arguments)
    target(inputs(ragged("in-between", "CSA")))
    for name, before, after in zip(("attn_out", "LSE"), first, target(arguments), strict=True):
        if name == "attn_out" or arguments["return_softmax_lse"]:
            assert torch.equal(before, after), f"{name} changed between two calls"
