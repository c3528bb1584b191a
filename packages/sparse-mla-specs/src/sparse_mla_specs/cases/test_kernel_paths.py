"""Both sides of each size at which the vendor's kernel takes another path.

The sizes are those of its tiling and kernels in ops-transformer 600241a.
"""

from functools import partial

import pytest
import torch

from accel_testkit import unsupported
from sparse_mla_specs import make_case

small = partial(make_case, heads=4)
DENSE_MODES = ("SWA", "HCA", "CSA")


def around(*edges):
    return [edge + step for edge in edges for step in (-1, 0, 1)]


def decode(name, mode, kv_lengths, **options):
    return small(name, mode, [1] * len(kv_lengths), kv_lengths, **options)


# One head has a kernel of its own, rows are aligned to 16, and above 64 a 950 pairs its cores.
HEADS = [
    *(make_case(f"{mode}-{heads}", mode, [3, 2], [700, 130], heads=heads)
      for mode in (*DENSE_MODES, "ORI_SPARSE") for heads in (1, 2, 16, 32, 64, 65, 128)),
    *(make_case(f"CSA-{heads}", "CSA", [3, 2], [700, 130], heads=heads, dtype=torch.float16)
      for heads in (15, 17, 31, 33, 48, 63, 96, 127)),
]  # fmt: skip
# Without a list, A2 and A3 put 256 rows (tokens times heads) in a block, and split it at 128.
QUERIES = [
    *(make_case(f"{mode}-{heads}-heads", mode, around(128 // heads, 256 // heads), [900] * 6,
                heads=heads)
      for mode in ("SWA", "HCA") for heads in (8, 64)),
    small("CSA-BSND", "CSA", [65, 65], [300, 65], layout_q="BSND", layout_kv="BSND"),
    # Fewer and more sequences than cube cores (20 to 36), vector cores, and a byte can count.
    *(decode(f"{count}-sequences", "CSA", range(120, 120 + count), page_sizes=(16, 16))
      for count in (19, 25, 37, 73, 257)),
]  # fmt: skip
KEYS = [
    # Lists are gathered in runs of 16 and 32, in tiles of 128 or 512.
    decode("list-runs", "CSA", [4 * keys for keys in around(1, 16, 32, 64, 256, 384)]),
    *(decode(f"{slots}-slots", "CSA", [4 * slots + 40, 4 * slots - 4], cmp_topk=slots)
      for slots in (*around(128, 512, 1024, 2048), 4097, 8192)),
    *(decode(f"{slots}-ori-slots", "ORI_SPARSE", [slots + 9] * 2, ori_topk=slots,
             values={"ori_topk_length": [slots, slots - 1]})
      for slots in (128, 129, 512, 513, 2048, 2049)),
    # A2 and A3 fill the window's tile with 384 compressed keys, and go on in tiles of 512.
    decode("hca-tiles", "HCA", [128 * keys for keys in around(384, 512, 896, 1024)],
           unused_rows=(0, 0)),
    decode("hca-million-tokens", "HCA", [2**20 + 128], unused_rows=(0, 0)),
    *(small(f"window-{keys}", "SWA", [3], [1500], ori_win_left=keys - 1)
      for keys in (127, 129, 256, 257, 512, 513)),
    *(small(f"ratio-{ratio}", "HCA", [5], [1500], cmp_ratio=ratio) for ratio in (1, 3, 64, 127)),
]  # fmt: skip
# A 950 computes a list's addresses ahead if both page sizes are powers of two, and if a row of the
# block table (4 bytes an entry) and the list (12 bytes a slot) fit in 248 KiB.
PAGES = [
    *(small(f"pages-{ori}-{cmp}", "CSA", [2, 3], [4500, 300], page_sizes=(ori, cmp))
      for ori, cmp in ((128, 48), (48, 128), (256, 512), (1008, 1008), (1024, 1024))),
    *(decode(f"table-of-{entries}", "CSA", [16 * entries], page_sizes=(16, 16), unused_rows=(0, 0))
      for entries in (61952, 61953)),
    *(decode(f"unpaged-list-of-{slots}", "CSA", [slots + 9], cmp_ratio=1, cmp_topk=slots,
             layout_kv="TND")
      for slots in (21120, 21121)),
]  # fmt: skip
# With few queries, a 950 shares a query's keys among cores and merges their partial results.
SPLIT_ROWS = [
    decode("two-parts", "CSA", [40]),
    decode("many-parts", "CSA", [40000], cmp_topk=8192),
    decode("several-rows", "CSA", [5000, 3, 2100, 4100, 700], cmp_topk=1024),
    decode("paired-cores", "CSA", [5000, 2100], heads=128, cmp_topk=1024),
    decode("lse-off", "HCA", [70000, 300], return_softmax_lse=False, unused_rows=(0, 0)),
    small("BSND", "CSA", [2, 2], [5000, 2100], heads=32, layout_q="BSND", dtype=torch.float16),
]

pytestmark = pytest.mark.level("standard")


@pytest.mark.parametrize("case", HEADS)
def test_heads(check, case):
    check(case)


@pytest.mark.parametrize("case", QUERIES)
def test_queries(check, case):
    check(case)


@pytest.mark.parametrize("case", KEYS)
def test_keys(check, case):
    check(case)


@pytest.mark.parametrize("case", PAGES)
def test_pages(check, case):
    check(case)


@pytest.mark.parametrize("case", SPLIT_ROWS)
def test_split_rows(run, target, inputs, judge, case):
    if run.options["compare"] not in (None, "strict"):
        unsupported("only the strict criterion allows for the rounding of a split row")
    arguments = inputs(case)
    judge(case, target.with_split_rows(True)(arguments), arguments)
