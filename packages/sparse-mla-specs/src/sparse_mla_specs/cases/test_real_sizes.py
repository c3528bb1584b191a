"""Decode and prefill at the sizes of a served model: 64 heads, 128 + 512 keys."""

import pytest
import torch

from sparse_mla_specs import make_case

CONTEXTS = [8192, 2051, 32768, 517, 16385, 4096, 127, 12000]
DECODE = [
    *(make_case(mode, mode, [1] * 8, CONTEXTS) for mode in ("SWA", "HCA", "CSA")),
    make_case("CSA-128-heads", "CSA", [1] * 8, CONTEXTS, heads=128, cmp_topk=1024),
    make_case("CSA-fp16-BSND", "CSA", [2] * 8, CONTEXTS, dtype=torch.float16, layout_q="BSND"),
    make_case("ORI_SPARSE", "ORI_SPARSE", [1] * 8, CONTEXTS, ori_topk=2048),
    make_case("ORI_CMP_SPARSE", "ORI_CMP_SPARSE", [1] * 8, CONTEXTS),
    make_case("HCA-128k", "HCA", [1], [131072]),
]
PREFILL = [
    make_case("CSA-1024", "CSA", [1024], [8192]),
    make_case("HCA-ragged", "HCA", [200, 1, 55], [8192, 300, 55]),
    make_case("SWA-fp16", "SWA", [256], [256], dtype=torch.float16, layout_kv="TND"),
]
LONG = [
    make_case("CSA-2048", "CSA", [2048], [65536]),
    make_case("CSA-8192-slots", "CSA", [64], [65536], cmp_topk=8192),
    make_case("CSA-256-sequences", "CSA", [2] * 256, range(1000, 1256)),
    make_case("HCA-1024", "HCA", [1024], [131072], heads=128),
    make_case("ORI_CMP_SPARSE-1024", "ORI_CMP_SPARSE", [1024], [8192], ori_topk=512),
]


@pytest.mark.level("standard")
@pytest.mark.parametrize("case", DECODE)
def test_decode(check, case):
    check(case)


@pytest.mark.level("standard")
@pytest.mark.parametrize("case", PREFILL)
def test_prefill(check, case):
    check(case)


@pytest.mark.level("full")
@pytest.mark.parametrize("case", LONG)
def test_long(check, case):
    check(case)
