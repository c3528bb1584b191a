"""Many writes to one place. The values are small integers, so any order gives the same sum."""

import pytest
import torch

from npu_inductor_tests.levels import matrix
from npu_inductor_tests.operators import OPERATORS
from npu_inductor_tests.problems import Problem

ACCUMULATING = [
    (operator.name, variant)
    for operator in OPERATORS.values()
    for variant in ("", *operator.variants)
    if variant or operator.accumulates
]
SETTINGS = {
    "few_targets": {"count": 61, "targets": 3},
    "one_target": {"count": 65, "targets": 1},
    "vector": {"shape": (50,), "count": 400},
    "float16": {"count": 61, "targets": 9, "dtype": torch.float16},
    "bfloat16": {"count": 61, "targets": 9, "dtype": torch.bfloat16},
    "int32": {"count": 61, "targets": 9, "dtype": torch.int32},
    "expanded_index": {"count": 33, "index_layout": "expanded"},
}


@pytest.mark.parametrize(
    ("problem", "setting"),
    matrix(
        {
            setting: [Problem(name, variant=variant, **fields) for name, variant in ACCUMULATING]
            for setting, fields in SETTINGS.items()
        },
        every=5,
        quick=["index_add-few_targets", "index_put-accumulate-one_target"],
    ),
)
def test_accumulation(judge, problem, setting):
    judge.check(problem.function(), problem.inputs(), exact=problem.variant != "mean")
