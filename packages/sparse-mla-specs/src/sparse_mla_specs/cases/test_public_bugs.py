"""One case for each bug that was reported in this operator or a relative of it."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch

from sparse_mla_specs import compare, make_case
from sparse_mla_specs.generation.inputs import POISON

small = partial(make_case, heads=8)

BUGS = [
    # ops-transformer 19aa0ca: queries with no ori key were skipped though they saw cmp keys.
    small("cmp-keys-without-ori-keys", "CSA", [6, 3], [2, 1], cmp_lengths=[40, 9]),
    # The same commit: a missing cmp length was derived from the ori length, not the S axis.
    small("cmp-length-from-the-s-axis", "HCA", [3, 3], [300, 300], cmp_lengths=[7, 7],
          layout_q="BSND", layout_kv="BSND"),
    # ops-transformer ac55a55: a row was judged empty from the ori pool alone, and so was its LSE.
    small("lse-with-one-empty-pool", "ORI_CMP_SPARSE", [4], [600],
          values={"ori_topk_length": [0, 0, 9, 9], "cmp_topk_length": [0, 17, 0, 17]}),
    # vllm pull 36616: entries past a row's top-k length were attended to.
    small("entries-past-the-topk-length", "ORI_SPARSE", [6], [900],
          values={"ori_topk_length": [1, 15, 16, 17, 64, 127]}),
    # vllm pull 47493: the page stride was taken to be the page size.
    small("page-stride-over-page-size", "CSA", [2, 5], [700, 300], page_gap=10),
    # vllm-ascend issue 14122: a read out of range in batched speculative decode.
    small("batched-speculative-decode", "CSA", [4, 2, 3] * 6, [*range(126, 135), *range(510, 519)],
          poison=math.nan),
]  # fmt: skip


@pytest.mark.parametrize("case", BUGS)
def test_bug(check, case):
    check(case)


@pytest.mark.parametrize("filler", ["padding", "masked"])
def test_list_that_starts_with_16_dead_slots(target, inputs, filler):
    """vllm issue 48364: such a row became NaN.

    The operator promises nothing for these lists, so either reading of a -1 will do.
    """
    arguments = inputs(small("dead-slots", "CSA", [80], [400], poison=None))
    lists = arguments["cmp_sparse_indices"]
    # The first query sees 80 of the 100 compressed keys.
    lists[:8, :, :16] = -1 if filler == "padding" else torch.arange(84, 100)
    outputs = target(arguments)

    packed = lists.clone()
    packed[:8] = lists[:8].roll(-16, -1)
    skipping = compare(outputs, arguments | {"cmp_sparse_indices": packed}, lenient_indices=True)
    if not skipping and not compare(outputs, arguments, lenient_indices=True):
        raise AssertionError(skipping.summary)


@pytest.mark.parametrize("leftover", [POISON, math.nan], ids=["finite", "nan"])
@pytest.mark.parametrize("kind", ["short", "masked"])
def test_list_after_a_call_that_fills_the_workspace(target, inputs, judge, kind, leftover):
    """A kernel that counts its keys from the lengths reads rows that it never gathered."""
    case = small("stale-gather", "CSA", [9, 1], [600, 2100])
    if kind == "short":
        case = replace(case, recipe=replace(case.recipe, short_lists=["cmp"]))
    arguments = inputs(case)
    if kind == "masked":
        # The first four queries do not see the last of the 150 compressed keys.
        arguments["cmp_sparse_indices"][:4, :, 5] = 149

    # A card needs enough queries to reach every buffer of every core.
    queries = 10 if target.device.type == "cpu" else 8 * target.cube_cores
    earlier = inputs(small("fills-the-workspace", "CSA", [queries], [2100 + queries]))
    earlier["cmp_kv"].fill_(leftover)
    target(earlier)
    judge(case, target(arguments), arguments)


def test_sequence_with_only_cmp_keys(target, inputs, judge):
    """ops-transformer 19aa0ca fixed this for single queries, but not for a whole sequence."""
    case = small("only-cmp-keys", "CSA", [2, 3], [300, 0], cmp_lengths=[75, 9])
    arguments = inputs(case)
    outputs = target(arguments)
    without_cmp_keys = torch.tensor([75, 0], dtype=torch.int32)
    if compare(outputs, arguments | {"seqused_cmp_kv": without_cmp_keys}, lenient_indices=True):
        raise AssertionError("a sequence with only cmp keys was skipped")
    judge(case, outputs, arguments)
