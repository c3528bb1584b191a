"""What `--bench` runs. A case is timed only once its answer has been checked."""

import pytest

from npu_inductor_tests.judge import compile_whole
from npu_inductor_tests.levels import case
from npu_inductor_tests.problems import for_each_operator
from npu_inductor_tests.shapes import GATHER_SHAPES, gather_inputs, gather_last, label
from npu_inductor_tests.timing import time_each

LARGE = for_each_operator(shape=(16384, 128), count=8192)


def measure(judge, function, inputs, moved_bytes):
    evidence = judge.compare(function, inputs)
    compiled = compile_whole(function)
    arguments = [tensor.to(judge.device) for tensor in inputs]
    calls = [lambda: function(*arguments), lambda: compiled(*arguments)]
    for name, timing in zip(("eager", "compiled"), time_each(calls, judge.device), strict=True):
        judge.record(**{f"{name}_us": timing.seconds * 1e6, f"{name}_spread": timing.spread})
    judge.record(bytes=moved_bytes)
    judge.conclude(evidence)


@pytest.mark.parametrize(
    "shapes", [case(pair, id=f"gather-{label(*pair)}", level="quick") for pair in GATHER_SHAPES]
)
def test_gather_shape(judge, shapes):
    table, index = gather_inputs(*shapes)
    measure(judge, gather_last, [table, index], index.nbytes + 2 * index.numel() * table.itemsize)


@pytest.mark.parametrize(
    "problem", [case(each, id=f"{each.name}-{label(each.shape)}") for each in LARGE]
)
def test_operator(judge, problem):
    table, index, *source = inputs = problem.inputs()
    moved = table.nbytes * problem.count // len(table)
    copied = table.nbytes if source else 0
    measure(judge, problem.function(), inputs, index.nbytes + 2 * (moved + copied))
