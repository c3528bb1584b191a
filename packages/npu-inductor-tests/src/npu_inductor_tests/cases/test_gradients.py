"""The backward graph must be compiled too. Its weights are small integers, so sums are exact."""

import pytest

from npu_inductor_tests.levels import matrix
from npu_inductor_tests.problems import for_each_operator

SETTINGS = {
    "plain": {},
    # A broadcast index once stayed a scalar in a vector kernel (pytorch/pytorch#160391).
    "expanded_index": {"index_layout": "expanded"},
    "last_dim": {"shape": (11, 45), "dim": -1},
}


@pytest.mark.parametrize(
    ("problem", "setting"),
    matrix(
        {name: for_each_operator(**fields) for name, fields in SETTINGS.items()},
        every=3,
        quick=["index_select-plain"],
    ),
)
def test_gradient(judge, problem, setting):
    inputs = [each.requires_grad_(each.is_floating_point()) for each in problem.inputs()]
    judge.check(problem.function(), inputs)
