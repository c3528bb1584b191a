"""Address arithmetic: strides that do not divide, and offsets that overflow 16 or 32 bits."""

from dataclasses import replace
from functools import partial

import pytest

from sparse_mla_specs import make_case
from sparse_mla_specs.spec.signature import HEAD_DIM, MODES

small = partial(make_case, q_lengths=[2, 3], kv_lengths=[13000, 300], heads=4)


def rows_past(elements):
    return elements // HEAD_DIM + 1024


def with_offsets(case):
    """Start each pool inside its storage, as a layer's cache does within a shared buffer."""
    pools = {
        name: replace(case.tensors[name], offset=rows * HEAD_DIM)
        for name, rows in (("ori_kv", 5), ("cmp_kv", 9))
    }
    return replace(case, tensors={**case.tensors, **pools})


def far_pages(name, mode, elements, **options):
    return small(name, mode, unused_rows=(rows_past(elements),) * 2, **options)


# ops-transformer 31443754a: the page stride was divided by the page size, and multiplied again.
STRIDES = [
    *(small(f"{mode}-pages-48-80", mode, page_sizes=(48, 80), page_gap=7) for mode in MODES),
    *(small(f"{mode}-pages-64-16", mode, page_sizes=(64, 16), page_gap=3) for mode in MODES),
    small("gap-of-half-a-row", "CSA", page_sizes=(48, 16), page_gap=0.5),
    small("gap-of-many-pages", "HCA", page_sizes=(16, 16), page_gap=131, kv_lengths=[2200, 300]),
    with_offsets(small("storage-offset", "CSA", page_gap=1)),
]
# vllm 47671 and 52109: a page's offset was computed in 32 bits. 2^31 elements are 2^32 bytes.
FAR = [
    *(far_pages(mode, mode, 2**31) for mode in MODES),
    far_pages("small-strided-pages", "CSA", 2**31, page_sizes=(16, 48), page_gap=1),
    *(
        small(f"unpaged-{layout}", "SWA", q_lengths=[2, 2], kv_lengths=[rows_past(2**31), 300],
              layout_q=layout, layout_kv=layout, unused_rows=(0, 0))
        for layout in ("TND", "BSND")
    ),
    small("positions-past-2^16", "CSA", kv_lengths=[2**20, 300], unused_rows=(0, 0)),
    small("ori-positions-past-2^16", "ORI_SPARSE", kv_lengths=[2**20, 300], unused_rows=(0, 0)),
]  # fmt: skip


@pytest.mark.parametrize("case", STRIDES)
def test_strides(check, case):
    check(case)


@pytest.mark.level("standard")
@pytest.mark.parametrize("case", FAR)
def test_large_offsets(check, case):
    check(case)


@pytest.mark.level("full")
@pytest.mark.parametrize("case", [far_pages(mode, mode, 2**32) for mode in ("HCA", "CSA")])
def test_offsets_past_32_unsigned_bits(check, case):
    check(case)
