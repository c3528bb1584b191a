"""Every mode, in every layout pair and dtype, on a ragged batch."""

import pytest
import torch

from sparse_mla_specs import make_case
from sparse_mla_specs.spec.signature import LAYOUT_PAIRS, MODES

CASES = [
    make_case(
        f"{mode}-{layout_q}-{layout_kv}-{dtype}",
        mode,
        # Under BSND, unequal lengths would be padding, which has cases of its own.
        q_lengths=[5, 1, 9, 3] if layout_q == "TND" else [4] * 4,
        kv_lengths=[2310, 129, 9, 386],
        heads=8,
        dtype=getattr(torch, dtype),
        layout_q=layout_q,
        layout_kv=layout_kv,
        ori_topk=144,
        page_sizes=(32, 16),
    )
    for mode in MODES
    for layout_q, layout_kv in LAYOUT_PAIRS
    for dtype in ("bfloat16", "float16")
]


def at_its_level(case):
    """The quick level takes float16 in the served layout only."""
    is_quick = case.name.endswith(("bfloat16", "TND-PA_BBND-float16"))
    return pytest.param(case, marks=pytest.mark.level("quick" if is_quick else "standard"))


@pytest.mark.parametrize("case", [at_its_level(case) for case in CASES])
def test_mode(check, case):
    check(case)
