"""Forks and joins, captured and eager, with each stream in turn made the slow one."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import seed as hypothesis_seed
from hypothesis import strategies as st

from npu_graph_tests.programs import SHAPES, WAITS, Program, Step, check_program

EXAMPLES = {"quick": 10, "standard": 50, "full": 1000}
modes = pytest.mark.parametrize("captured", [True, False], ids=["captured", "eager"])


@modes
@pytest.mark.parametrize("shape", SHAPES)
def test_shape(card, run, shape, captured, dtype):
    streams = sorted({0, *(step.stream for step in SHAPES[shape])})
    for turn, slow in enumerate(streams if run.reaches("standard") else streams[:3]):
        for waits in WAITS if run.reaches("full") else [WAITS[turn % len(WAITS)]]:
            check_program(card, Program(SHAPES[shape], slow, waits), captured=captured, dtype=dtype)


@st.composite
def programs(draw):
    stream, back = st.integers(0, 5), st.integers(0, 7)
    rows = draw(st.lists(st.tuples(stream, back, back), min_size=1, max_size=14))
    # Operands count backwards, so that any row can be dropped while shrinking.
    steps = [
        Step(on, max(0, latest - left), max(0, latest - right))
        for latest, (on, left, right) in enumerate(rows)
    ]
    return Program(tuple(steps), draw(stream), draw(st.sampled_from(WAITS)))


@modes
def test_random_program(card, run, seed, captured):
    @hypothesis_seed(seed)
    @settings(
        max_examples=EXAMPLES[run.level],
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        database=None,
        deadline=None,
        report_multiple_bugs=False,
    )
    @given(programs())
    def check(program):
        try:
            check_program(card, program, captured=captured)
        except AssertionError as error:
            raise AssertionError(f"{error}, in {program}") from None
        finally:
            card.api.synchronize()

    check()
