from dataclasses import replace

import pytest

from accel_testkit import fallback
from npu_inductor_tests.levels import matrix
from npu_inductor_tests.problems import for_each_operator

# The first sizes all differ, or Dynamo would take them for one symbol. Later ones grow and shrink.
SIZES = {
    "growing": [((45, 14), 30), ((70, 17), 33), ((66, 33), 65)],
    "shrinking": [((300, 40), 256), ((33, 7), 31), ((3, 2), 2)],
}


@pytest.mark.parametrize(
    ("problem", "sizes"),
    matrix({name: for_each_operator() for name in SIZES}, every=3, quick=["gather-growing"]),
)
def test_one_graph_serves_every_size(judge, problem, sizes):
    inputs = [replace(problem, shape=shape, count=count).inputs() for shape, count in SIZES[sizes]]
    evidence = judge.compare(problem.function(), *inputs, dynamic=True)
    judge.conclude(evidence)
    if evidence.graphs >= len(inputs):
        fallback("right, but each size was compiled anew")
