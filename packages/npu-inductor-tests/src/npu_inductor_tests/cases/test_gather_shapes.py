import pytest

from npu_inductor_tests.levels import case
from npu_inductor_tests.shapes import GATHER_SHAPES, gather_inputs, gather_last, label

QUICK = {(10, 5, 8), (100,), (4, 33), (2048, 16)}


@pytest.mark.parametrize(
    "shapes",
    [
        case(pair, id=f"gather-{label(*pair)}", level="quick" if pair[0] in QUICK else "standard")
        for pair in GATHER_SHAPES
    ],
)
def test_last_dimension(judge, shapes):
    judge.check(gather_last, gather_inputs(*shapes))
