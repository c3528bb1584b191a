"""Settings that jobs have, and that the other cases turn off."""

from dataclasses import replace

import pytest
import torch

from accel_testkit import current_run
from accel_testkit.tensors import assert_equal
from npu_inductor_tests import internals
from npu_inductor_tests.judge import CPU, observe
from npu_inductor_tests.levels import case
from npu_inductor_tests.problems import Problem
from npu_inductor_tests.suite import DEFAULT_MODE

NAMES = pytest.mark.parametrize("name", [case(name, id=name) for name in ("gather", "index_put")])

if current_run().device_type == "npu":
    pytestmark = pytest.mark.configurations(DEFAULT_MODE)


@NAMES
def test_the_caches_tell_programs_apart(judge, name):
    """As when a job starts again: the first graph comes from disk, and a similar one must not."""
    first = Problem(name)
    similar = replace(first, table_layout="transposed")
    with internals.caches_turned_on():
        evidence = judge.compare(first.function(), first.inputs())
        for problem in (first, similar):
            judge.before_compiling()
            torch.compiler.reset()
            inputs, function = problem.inputs(), problem.function()
            actual = observe(torch.compile(function, dynamic=False), inputs, judge.device)
            for what, expected in observe(function, inputs, CPU).items():
                assert_equal(actual[what], expected, what=f"{what}, {problem.table_layout}")
    judge.conclude(evidence)


@NAMES
def test_sizes_become_dynamic_when_they_change(judge, name):
    """That is torch.compile's default."""
    problems = [Problem(name, (rows, 24), count=rows - 9) for rows in (37, 45, 70)]
    judge.check(problems[0].function(), *(each.inputs() for each in problems), dynamic=None)


@NAMES
def test_a_graph_break_lies_between_a_change_and_its_use(judge, name):
    problem = Problem(name)
    operate = problem.function()

    def change_then_operate(table, *rest):
        table.mul_(2)
        torch._dynamo.graph_break()
        return operate(table, *rest)

    judge.check(change_then_operate, problem.inputs(), fullgraph=False)


@NAMES
def test_inference_mode(judge, name):
    problem = Problem(name)
    with torch.inference_mode():
        judge.check(problem.function(), problem.inputs())
