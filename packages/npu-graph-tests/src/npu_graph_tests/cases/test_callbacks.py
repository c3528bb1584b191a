"""Host functions, in the order of their stream."""

import pytest
import torch

from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble


@pytest.fixture
def call_on_host(card):
    card.require("_launch_host_func")
    card.api._subscribe_report(card.capture_stream)
    yield lambda function, argument: card.api._launch_host_func(
        card.capture_stream, function, argument
    )
    card.api.synchronize()
    card.api._unsubscribe_report(card.capture_stream)


@pytest.mark.parametrize("captured", [False, True], ids=["eager", "captured"])
def test_a_callback_stands_between_two_kernels(card, call_on_host, captured):
    x = draw().to(card.device)
    down, up = torch.zeros_like(draw()).pin_memory(), torch.zeros_like(draw()).pin_memory()
    calls = []

    def on_host(name):
        calls.append(name)
        up.copy_(scramble(down, 2))

    def body():
        card.delay()
        down.copy_(scramble(x, 1), non_blocking=True)
        call_on_host(on_host, "middle")
        return scramble(up.to(card.device, non_blocking=True), 3)

    run = card.capture(body).replay if captured else body
    assert calls == [], "a callback ran during capture"
    for round_ in range(1, 4):
        x.copy_(fresh := draw())
        with card.on(card.capture_stream):
            result = run()
        card.api.synchronize()
        assert calls == ["middle"] * round_
        assert_equal(result, scramble(scramble(scramble(fresh, 1), 2), 3))


def test_captured_callbacks_keep_their_order(card, call_on_host):
    calls = []
    captured = card.capture(lambda: [call_on_host(calls.append, index) for index in range(20)])
    with card.on(card.capture_stream):
        captured.replay()
        captured.replay()
    card.api.synchronize()
    assert calls == 2 * list(range(20))
