"""Random numbers in graphs. A card's generator is its own, so the reference is its eager run."""

import pytest
import torch
from torch.nn.functional import dropout

from accel_testkit.tensors import assert_equal

SIZE = 4096
# Each takes a tensor of ones. Then the mean and the standard deviation of what it draws.
DRAWS = {
    "uniform": (torch.rand_like, 0.5, 12**-0.5),
    "normal": (torch.randn_like, 0.0, 1.0),
    "integers": (lambda ones: torch.randint_like(ones, 64), 31.5, 18.47),
    "dropout": (lambda ones: dropout(ones, 0.5), 1.0, 1.0),
}


@pytest.fixture(params=DRAWS)
def kind(request):
    return request.param


def drawing(card, kind, dtype=torch.float32):
    card.need("captured random numbers")
    ones = torch.ones(SIZE, dtype=dtype, device=card.device)
    return lambda: DRAWS[kind][0](ones)


def assert_all_differ(samples):
    distinct = torch.stack(samples).float().unique(dim=0)
    assert len(distinct) == len(samples), f"{len(samples)} draws gave {len(distinct)} results"


def test_each_replay_draws_new_numbers(card, kind, dtype):
    draw = drawing(card, kind, dtype)
    captured = card.capture(lambda: [draw(), draw()])
    samples = [result.cpu() for _ in range(4) for result in captured.replay()]
    assert_all_differ(samples)
    _, mean, deviation = DRAWS[kind]
    for sample in samples:
        assert sample.double().mean() == pytest.approx(mean, abs=7 * deviation / SIZE**0.5)
        assert sample.double().std() == pytest.approx(deviation, rel=0.1)


def test_replays_continue_the_eager_sequence(card, kind, seed):
    draw = drawing(card, kind)
    captured = card.capture(lambda: [draw(), draw()])
    for chosen in (seed, seed + 1):
        card.api.manual_seed(chosen)
        expected = [draw().cpu() for _ in range(6)]
        card.api.manual_seed(chosen)
        actual = []
        for _ in range(2):
            actual += [result.cpu() for result in [draw(), *captured.replay()]]
        assert_equal(torch.stack(actual), torch.stack(expected))


def test_two_captures_draw_from_one_sequence(card, kind, seed):
    """With dropout, a flag that the first capture left behind once broke the second."""
    draw = drawing(card, kind)
    first, second = card.capture(draw), card.capture(draw)
    card.api.manual_seed(seed)
    actual = [graph.replay().cpu() for graph in (second, first, first, second)]
    card.api.manual_seed(seed)
    assert_all_differ(actual)
    assert_equal(torch.stack(actual), torch.stack([draw().cpu() for _ in actual]))


def test_replays_in_a_row_do_not_share_an_offset(card, kind):
    captured = card.capture(drawing(card, kind))
    card.delay()
    samples = [captured.replay().clone() for _ in range(4)]
    assert_all_differ([sample.cpu() for sample in samples])


def test_a_restored_state_repeats_a_replay(card, kind):
    captured = card.capture(drawing(card, kind))
    state = card.api.get_rng_state()
    first, second = captured.replay().cpu(), captured.replay().cpu()
    card.api.set_rng_state(state)
    assert_equal(captured.replay(), first)
    assert_all_differ([first, second])
