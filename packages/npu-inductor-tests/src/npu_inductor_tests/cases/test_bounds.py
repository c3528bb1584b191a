"""Indices outside 0 to size - 1 must be accepted or refused as eager on the CPU does."""

import pytest
import torch

from accel_testkit import current_run, retire_worker
from npu_inductor_tests.levels import case
from npu_inductor_tests.operators import OPERATORS
from npu_inductor_tests.problems import Problem, with_margins
from npu_inductor_tests.suite import DEFAULT_MODE

SIZE = 9
INDICES = {"minus_one": -1, "size": SIZE, "minus_size": -SIZE, "below_minus_size": -SIZE - 1}
QUICK = {"index-minus_one", "index_select-minus_one", "index_add-minus_one"}
STANDARD = {"gather-size", "embedding-size", "index_put-size"}

if current_run().device_type == "npu":
    pytestmark = pytest.mark.configurations(DEFAULT_MODE, "debug")


@pytest.fixture(autouse=True)
def forget_stray_writes(request, run):
    """A kernel with no check writes beside its output, where the worker's other tensors may be.

    The simulator stops such a write.
    """
    yield
    operator = OPERATORS[request.node.callspec.params["name"]]
    if operator.writes and run.device in ("npu", "cuda"):
        retire_worker()


def off_hardware(level):
    """A bad index may raise a device error, and cluster managers take a node out for those."""
    return "full" if current_run().device in ("npu", "cuda") else level


def level_of(identity):
    if identity in QUICK:
        return "quick"
    return "standard" if identity in STANDARD or identity.endswith("-minus_one") else "full"


def inputs_with(problem, bad):
    """One index is bad. It is the only one that reaches its place, should it wrap."""
    table, index, *source = problem.inputs()
    rows = torch.tensor([2, 5, 3, 6]).view(-1, *[1] * (index.ndim - 1))
    index = rows.expand(index.shape).clone()
    index[(1,) * index.ndim] = bad
    return [with_margins(table), index, *source]


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        case(name, bad, id=f"{name}-{kind}", level=off_hardware(level_of(f"{name}-{kind}")))
        for name in OPERATORS
        for kind, bad in INDICES.items()
    ],
)
def test_index_from_an_input(judge, name, bad):
    problem = Problem(name, (SIZE, 8), count=4)
    judge.check_like_eager(problem.function(), inputs_with(problem, bad))


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        case(
            name,
            bad,
            id=f"{name}-{kind}",
            level=off_hardware("standard" if name == "index_select" else "full"),
        )
        for name in OPERATORS
        for kind, bad in list(INDICES.items())[:2]
    ],
)
def test_constant_index(judge, name, bad):
    """A constant gets no check when the kernel runs (pytorch/pytorch#121251)."""
    problem = Problem(name, (SIZE, 8), count=1)
    operate = problem.function()
    table, index, *source = problem.inputs()
    shape = tuple(index.shape)

    def with_constant(table, *source):
        return operate(table, torch.full(shape, bad, device=table.device), *source)

    judge.check_like_eager(with_constant, [with_margins(table), *source])
