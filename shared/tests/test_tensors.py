import math

import pytest
import torch

from accel_testkit.tensors import Tolerance, assert_close, assert_equal


def test_the_message_gives_the_count_and_the_worst_element():
    actual = torch.tensor([[0.0, 0.5], [0.0, -2.0]])
    with pytest.raises(AssertionError, match=r"2 of 4 .* at \[1, 1\]: got -2.0, expected 0.0"):
        assert_close(actual, torch.zeros(2, 2))


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([math.nan], [1.0]),
        ([1.0], [math.nan]),
        ([math.inf], [-math.inf]),
        ([1e30], [math.inf]),
        ([2**60 + 1], [2**60]),
        ([True], [False]),
        (1.0, 2.0),
        ([1.0], [[1.0]]),
        ([1], [1.0]),
    ],
)
@pytest.mark.parametrize("compare", [assert_close, assert_equal])
def test_wrong_answers_are_refused(compare, actual, expected):
    with pytest.raises(AssertionError):
        compare(torch.tensor(actual), torch.tensor(expected))


def test_the_tolerance_decides():
    expected = torch.tensor([100.0, math.nan, math.inf])
    assert_close(expected + 1, expected, Tolerance(0.02, 0))
    with pytest.raises(AssertionError, match="1 of 3"):
        assert_close(expected + 3, expected, Tolerance(0.02, 0))
