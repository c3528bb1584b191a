"""Seeded random problems. A failure is shrunk, and the artefacts are those of the smallest."""

import time

import hypothesis
import pytest
import torch
from hypothesis import strategies as st

from npu_inductor_tests.levels import case
from npu_inductor_tests.operators import OPERATORS
from npu_inductor_tests.problems import Problem

EXAMPLES = {"standard": 5, "full": 12}
STANDARD = ("gather", "index_add")
SIZES = st.integers(1, 9) | st.sampled_from([15, 16, 17, 31, 33, 64, 65])
MAX_ELEMENTS = 20_000


@st.composite
def problems(draw, name):
    is_matrix = OPERATORS[name].picks == "rows"
    ranks = {"min_size": 2, "max_size": 2} if is_matrix else {"min_size": 1, "max_size": 4}
    shape = tuple(draw(st.lists(SIZES, **ranks)))
    dim = 0 if is_matrix else draw(st.integers(0, len(shape) - 1))
    problem = Problem(
        name,
        shape,
        dim,
        count=draw(st.integers(1, shape[dim]) if Problem(name).needs_distinct_indices else SIZES),
        dtype=draw(st.sampled_from([torch.float32, torch.float16, torch.int32])),
        table_layout=draw(st.sampled_from(["contiguous", "transposed", "strided"])),
    )
    hypothesis.assume(torch.Size(shape).numel() * problem.count <= MAX_ELEMENTS * shape[dim])
    return problem


@pytest.mark.parametrize(
    "name",
    [case(name, id=name, level="standard" if name in STANDARD else "full") for name in OPERATORS],
)
def test_random_shapes(judge, name, seed, run):
    stop_shrinking = time.monotonic() + run.timeout / 2
    failed, evidence = [], []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=EXAMPLES[run.level],
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(problems(name))
    def compare(problem):
        if failed and problem not in failed and time.monotonic() > stop_shrinking:
            return  # better a larger example than a hang
        torch.default_generator.manual_seed(seed)
        try:
            evidence.append(judge.compare(problem.function(), problem.inputs()))
        except Exception as error:
            failed.append(problem)
            raise AssertionError(f"{problem}: {error}") from error

    compare()
    for each in evidence:
        judge.conclude(each)
