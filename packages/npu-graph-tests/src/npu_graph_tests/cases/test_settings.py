"""Settings that jobs have, and that the other cases turn off or never make."""

import contextlib

import pytest
import torch

from accel_testkit import private_formats, retire_worker, unsupported
from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble

pytestmark = [pytest.mark.level("standard"), pytest.mark.configurations("queue1-plain")]
# The second is padded to whole fractals of 16 by 16.
SHAPES = pytest.mark.parametrize("shape", [(32, 48), (33, 17)], ids=["whole", "padded"])


def small(shape):
    """Sums of their products are exact in float16."""
    return torch.randint(-3, 4, shape).half()


@pytest.fixture
def npu(card):
    if card.device.type != "npu":
        unsupported("it is a setting of torch_npu")
    import torch_npu

    return torch_npu


@pytest.fixture
def in_fractals(card, npu):
    card.api.config.allow_internal_format = True
    yield lambda tensor: private_formats.in_fractals(tensor, card.device)
    card.api.config.allow_internal_format = False


@SHAPES
def test_copies_into_and_out_of_a_private_format(card, in_fractals, shape):
    weights = in_fractals(small(shape))
    for source in (lambda x: x, lambda x: x.to(card.device), in_fractals):
        weights.copy_(source(fresh := small(shape)))
        assert_equal(weights, fresh)
        assert_equal(weights[1:, 2:].clone(), fresh[1:, 2:], what="a part")
    weights[3] = fresh[3] = 5
    assert_equal(weights, fresh, what="after a write to one row")


@SHAPES
def test_a_graph_reads_weights_in_a_private_format(card, in_fractals, shape):
    """As vllm-ascend keeps them, and replaces them between replays."""
    x, weights = small((7, shape[0])).to(card.device), in_fractals(small(shape))
    captured = card.capture(lambda: x @ weights)
    for _ in range(3):
        x.copy_(fresh_x := small(x.shape))
        weights.copy_(fresh_weights := small(shape))
        assert_equal(captured.replay(), (fresh_x.float() @ fresh_weights.float()).half())


def test_a_graph_multiplies_in_hf32(card, npu):
    """Small whole numbers lose nothing in it."""
    x, weights = (small(shape).float().to(card.device) for shape in ((7, 33), (33, 17)))
    before, card.api.matmul.allow_hf32 = card.api.matmul.allow_hf32, True
    try:
        captured = card.capture(lambda: x @ weights)
    finally:
        card.api.matmul.allow_hf32 = before
    x.copy_(fresh := small(x.shape).float())
    assert_equal(captured.replay(), fresh @ weights.cpu())


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.configurations("queue1-expandable")  # the second imports Inductor, which is slow
@pytest.mark.parametrize("setting", [torch.inference_mode, deterministic])
def test_a_graph_is_captured_the_usual_way(card, setting):
    """`torch.npu.graph` also empties the caches, which the other cases' captures leave alone."""
    with setting():
        x, graph = draw().to(card.device), card.new_graph()
        with card.api.graph(graph):
            result = scramble(scramble(x, 1), 2)
        for _ in range(2):
            x.copy_(fresh := draw())
            graph.replay()
            assert_equal(result, scramble(scramble(fresh, 1), 2))


@pytest.mark.level("full")  # CANN compiles each operator, which takes a card many seconds
def test_compiled_operators_keep_the_order_of_streams(card, npu):
    x = (expected := draw()).to(card.device)
    card.api.set_compile_mode(jit_compile=True)
    try:
        for side in card.sides[:2]:
            with card.forked(side):
                card.delay()
                x.mul_(2).add_(1)
            card.join(side)
            expected.mul_(2).add_(1)
        assert_equal(x, expected)
    finally:
        retire_worker()
