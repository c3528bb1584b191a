"""The patterns that inference servers capture, through `torch.npu.graph` as they do."""

import pytest
import torch

from accel_testkit.tensors import assert_close, assert_equal
from npu_graph_tests.values import draw, scramble


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_shared_expert_on_a_side_stream(card, dtype):
    def routed(x):
        return x + x

    def shared(x):
        return x / (x + 1) - x

    tokens = draw(dtype).to(card.device)
    graph = card.new_graph()
    with card.api.graph(graph):
        from_routed = routed(tokens)
        with card.forked(card.sides[0]):
            from_shared = shared(tokens)
        card.join(card.sides[0])
    card.api.empty_cache()
    for _ in range(3):
        fresh = draw(dtype)
        tokens.copy_(fresh)
        graph.replay()
        assert_equal(from_routed, routed(fresh), what="the main branch")
        assert_close(from_shared, shared(fresh), what="the side branch")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_parallel_matrix_products(card, dtype):
    def signs():  # every partial sum is then a small whole number, in whatever order it is added
        return torch.randint(-1, 2, (32, 32)).to(dtype)

    def forward():
        with card.forked(card.sides[0]):
            card.delay()
            side = x @ side_weights
        main = x @ main_weights
        card.join(card.sides[0])
        return main + 2 * side

    on_cpu = [signs(), signs()]
    x, main_weights, side_weights = (each.to(card.device) for each in [signs(), *on_cpu])
    with card.forked(card.capture_stream):
        forward()
    graph = card.new_graph()
    with card.api.graph(graph, stream=card.capture_stream):
        output = forward()
    card.api.empty_cache()
    for _ in range(3):
        fresh = signs()
        x.copy_(fresh)
        graph.replay()
        assert_equal(output, fresh @ on_cpu[0] + 2 * (fresh @ on_cpu[1]))


def test_capture_runs_nothing(card):
    start = draw()
    main, side = start.to(card.device), start.to(card.device)

    def body():
        with card.forked(card.sides[0]):
            side.add_(2)
        main.add_(1)
        card.join(card.sides[0])

    captured = card.capture(body)
    card.api.synchronize()
    assert_equal(main, start, what="the main stream's tensor before any replay")
    assert_equal(side, start, what="the side stream's tensor before any replay")
    captured.replay()
    assert_equal(main, start + 1)
    assert_equal(side, start + 2)


def test_streams_say_whether_they_are_captured(card):
    def is_captured(stream):
        with card.on(stream):
            return card.api.is_current_stream_capturing()

    streams = [card.capture_stream, *card.sides[:2]]
    x = draw().to(card.device)
    with card.capturing(card.new_graph()):
        before_fork = list(map(is_captured, streams))
        with card.forked(streams[1]):
            x.add_(1)
        after_fork = list(map(is_captured, streams))
        card.join(streams[1])
    assert before_fork == [True, False, False]
    assert after_fork == [True, True, False]
    assert list(map(is_captured, streams)) == [False, False, False]


def test_a_stream_outside_the_capture_keeps_running(card):
    start = draw()
    inside, outside = start.to(card.device), start.to(card.device)

    def body():
        inside.add_(1)
        with card.on(card.sides[0]):
            outside.add_(5)

    captured = card.capture(body)
    card.api.synchronize()
    captured.replay()
    captured.replay()
    assert_equal(inside, start + 2)
    assert_equal(outside, start + 5, what="the tensor of the stream that never joined")


def test_views_keep_their_offsets_and_strides(card, dtype):
    def update(matrix):
        matrix[1::2, 3:9] = scramble(matrix[:-1:2, 10:16], 1)
        matrix[:, -1].zero_()
        return matrix.t()[2:5].contiguous()

    matrix = draw(dtype).to(card.device)
    captured = card.capture(lambda: update(matrix))
    for _ in range(2):
        fresh = draw(dtype)
        matrix.copy_(fresh)
        assert_equal(captured.replay(), update(fresh))
        assert_equal(matrix, fresh, what="the tensor that the views belong to")


@pytest.mark.configurations("blocking")
def test_capture_with_blocking_launch(card):
    x = draw().to(card.device)
    captured = card.capture(lambda: scramble(x, 1))
    x.copy_(fresh := draw())
    assert_equal(captured.replay(), scramble(fresh, 1))
