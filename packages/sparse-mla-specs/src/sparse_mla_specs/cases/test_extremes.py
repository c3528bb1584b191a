"""Every input at the ends of its type, with the others set so that the answer stays finite."""

import math
from functools import partial

import pytest
import torch

from accel_testkit import unsupported
from sparse_mla_specs import make_case
from sparse_mla_specs.spec.signature import HEAD_DIM

ragged = partial(make_case, q_lengths=[4, 1, 3], kv_lengths=[700, 128, 5], heads=4)
FP16_MAX, BF16_MAX, FP32_MAX = (
    torch.finfo(dtype).max for dtype in (torch.float16, torch.bfloat16, torch.float32)
)


def sized(name, q, kv, dtype=torch.bfloat16):
    """Values up to these sizes, under the scale that keeps the softmax spread."""
    ranges = {"q": (-q, q), "ori_kv": (-kv, kv), "cmp_kv": (-kv, kv)}
    scale = 4 * HEAD_DIM**-0.5 / (q * kv)
    return ragged(name, "CSA", dtype=dtype, ranges=ranges, softmax_scale=scale, poison=float(kv))


def with_sinks(name, mode, sinks, **options):
    return ragged(name, mode, values={"sinks": sinks}, **options)


def one_signed(name, sign, sinks):
    """Every score is about 290 from zero, where exp leaves float32, yet they are close."""
    keys = sorted((sign * 1.4, sign * 1.6))
    ranges = {"q": (1.4, 1.6), "ori_kv": keys, "cmp_kv": keys}
    return with_sinks(name, "CSA", sinks, ranges=ranges, softmax_scale=0.25)


VALUES = [
    sized("largest-q-fp16", FP16_MAX, 2, torch.float16),
    sized("largest-kv-fp16", 2, FP16_MAX, torch.float16),
    sized("largest-q-and-kv-fp16", FP16_MAX, FP16_MAX, torch.float16),
    sized("subnormal-q-fp16", 2**-15, 2, torch.float16),
    sized("subnormal-kv-fp16", 2, 2**-15, torch.float16),
    sized("largest-q-smallest-kv-bf16", BF16_MAX, 2**-100),
    # Any larger, and a right kernel's float32 sum of values overflows.
    sized("smallest-q-largest-kv-bf16", 2**-100, 2**118),
    sized("smallest-scale", 2**58, 2**58),
    sized("largest-scale", 2**-50, 2**-50),
    one_signed("all-scores-high", 1, [290.0, 0.0, -290.0, 300.0]),
    one_signed("all-scores-low", -1, [-290.0, -1000.0, -FP32_MAX, -280.0]),
    *(with_sinks(f"largest-sinks-{mode}", mode, [FP32_MAX, -FP32_MAX, -math.inf, 1e-40])
      for mode in ("SWA", "HCA", "CSA")),
    with_sinks("sinks-past-fp16", "CSA", [7e4, -7e4, 1000.123, 89.0], dtype=torch.float16),
    ragged("largest-residual", "HCA", kv_lengths=[767, 255, 127]),
    ragged("page-ids-past-2^16", "CSA", page_sizes=(16, 16), unused_rows=(2**20 + 64,) * 2),
    ragged("window-past-2^16", "SWA", ori_win_left=2**16 + 3, ori_win_right=2**16),
]  # fmt: skip
UNDOCUMENTED = [
    ragged("zero-scale", "CSA", softmax_scale=0.0),
    ragged("negative-scale", "CSA", softmax_scale=-(HEAD_DIM**-0.5)),
    *(ragged(f"window-of-2^{bits}", "SWA", ori_win_left=2**bits - 1, ori_win_right=2**bits - 1)
      for bits in (31, 63)),
]  # fmt: skip

pytestmark = pytest.mark.level("standard")


@pytest.mark.parametrize("case", VALUES)
def test_extreme(check, case):
    check(case)


@pytest.mark.parametrize("case", UNDOCUMENTED)
def test_extreme_attribute(target, check, case):
    if target.is_vendors:
        unsupported("the vendor promises nothing for this value")
    check(case)


@pytest.mark.level("full")
def test_query_offsets_past_16_bits(check):
    check(make_case("many-queries", "SWA", [2**16, 3], [2**16, 300], heads=1))
