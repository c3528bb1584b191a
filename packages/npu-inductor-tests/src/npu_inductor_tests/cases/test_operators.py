"""Each operator alone. Moving values rounds nothing, so every comparison is exact."""

import pytest
import torch

from npu_inductor_tests.levels import matrix
from npu_inductor_tests.operators import OPERATORS
from npu_inductor_tests.problems import for_each_operator

DTYPES = ("float16", "bfloat16", "int64", "int32", "int8", "bool")
LAYOUTS = ("transposed", "strided", "offset", "expanded")
LENGTHS = (31, 32, 33, 1023, 1024, 1025)
VARIATIONS = {
    "plain": {},
    "vector": {"shape": (301,), "count": 211},
    "last_dim": {"shape": (11, 45), "dim": -1},
    "middle_dim": {"shape": (5, 31, 6), "dim": 1},
    "rank4": {"shape": (3, 4, 30, 5), "dim": 2},
    "rank5": {"shape": (2, 30, 3, 2, 3), "dim": 1},
    "wide_rows": {"shape": (9, 4099), "count": 7},
    "long_index": {"shape": (7, 24), "count": 501},
    **{name: {"dtype": getattr(torch, name)} for name in DTYPES},
    "int32_index": {"index_dtype": torch.int32},
    **{
        f"{layout}_{operand}": {f"{operand}_layout": layout}
        for operand in ("table", "index", "source")
        for layout in LAYOUTS
    },
    "one_index": {"count": 1},
    "one_row": {"shape": (1, 24), "count": 1},
    "one_column": {"shape": (37, 1)},
    "one_element": {"shape": (1, 1), "count": 1},
    "empty_index": {"count": 0},
    "empty_rows": {"shape": (37, 0)},
    **{f"length{length}": {"shape": (length + 2, 3), "count": length} for length in LENGTHS},
    **{f"width{length}": {"shape": (7, length), "count": 5} for length in LENGTHS},
}
QUICK = [
    *(f"{name}-plain" for name in OPERATORS),
    "gather-bfloat16",
    "index_select-transposed_table",
    "embedding-int32_index",
    "index_put-length33",
]


@pytest.mark.parametrize(
    ("problem", "variation"),
    matrix(
        {name: for_each_operator(**fields) for name, fields in VARIATIONS.items()},
        every=10,
        quick=QUICK,
    ),
)
def test_alone(judge, problem, variation):
    judge.check(problem.function(), problem.inputs())
