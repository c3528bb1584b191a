"""Replays: in order with their stream and each other, exactly once, and for as long as asked."""

import time

import pytest
import torch

from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble


def stepper(card, state, salt):
    """A graph that scrambles the state in place, by way of a side stream."""

    def body():
        with card.forked(card.sides[-1]):
            scrambled = scramble(state, salt)
        card.join(card.sides[-1])
        state.copy_(scrambled)

    return card.capture(body)


@pytest.mark.parametrize(
    "replays",
    [
        300,
        pytest.param(3000, marks=pytest.mark.level("standard")),
        pytest.param(70_000, marks=pytest.mark.level("full")),
    ],
)
def test_every_replay_runs_once(card, replays):
    start = draw()
    total = start.to(card.device)
    captured = card.capture(lambda: total.add_(1))
    for _ in range(replays):
        captured.replay()
    assert_equal(total, start + replays)


@pytest.mark.parametrize(
    "tasks", [1, 1100, pytest.param(9000, marks=pytest.mark.level("standard"))]
)
def test_every_task_of_a_graph_runs_once(card, tasks):
    start = draw()
    total = start.to(card.device)
    captured = card.capture(lambda: [total.add_(1 + task % 3) for task in range(tasks)])
    captured.replay()
    captured.replay()
    assert_equal(total, start + 2 * sum(1 + task % 3 for task in range(tasks)))


@pytest.mark.parametrize("where", ["default", "capture", "other"])
def test_replays_take_their_turn_on_any_stream(card, where, dtype):
    streams = {"capture": card.capture_stream, "other": card.sides[0]}
    batches = [draw(dtype) for _ in range(4)]
    uploaded = [batch.to(card.device) for batch in batches]
    x = torch.zeros_like(uploaded[0])
    captured = card.capture(lambda: (card.delay(), scramble(x, 5))[1])
    with card.on(streams.get(where, card.api.current_stream())):
        results = []
        for batch in uploaded:
            card.delay()
            x.copy_(batch)
            results.append(captured.replay().clone())
        for batch, result in zip(batches, results, strict=True):
            assert_equal(result, scramble(batch, 5))


def test_graphs_and_eager_work_interleave(card, dtype):
    expected = draw(dtype)
    state = expected.to(card.device)
    graphs = {salt: stepper(card, state, salt) for salt in (1, 2, 7)}
    for salt in (7, 1, 1, 30, 2, 7, 31, 2, 2, 1):
        if salt in graphs:
            graphs[salt].replay()
        else:
            state.copy_(scramble(state, salt))
        expected = scramble(expected, salt)
    assert_equal(state, expected)


def test_graphs_replay_side_by_side(card, dtype):
    expected = [draw(dtype) for _ in range(4)]
    states = [start.to(card.device) for start in expected]
    graphs = [stepper(card, state, salt) for salt, state in enumerate(states)]
    for _ in range(5):
        for salt, graph in enumerate(graphs):
            with card.on(card.sides[salt]):
                graph.replay()
            expected[salt] = scramble(expected[salt], salt)
    card.join(*card.sides[:4])
    for salt, state in enumerate(states):
        assert_equal(state, expected[salt], what=f"graph {salt}'s state")


def test_one_graph_moves_between_streams(card):
    expected = draw()
    state = expected.to(card.device)
    graph = stepper(card, state, 3)
    for stream in card.sides[:5]:
        with card.forked(stream):
            card.delay()
            graph.replay()
        card.join(stream)
        expected = scramble(expected, 3)
    assert_equal(state, expected)


def test_replay_after_empty_cache(card, dtype):
    x = draw(dtype, (512, 1024)).to(card.device)
    captured = card.capture(lambda: scramble(scramble(x, 1), 2))
    for _ in range(2):
        card.api.empty_cache()
        bystanders = [torch.full_like(x, -1) for _ in range(4)]
        x.copy_(fresh := draw(dtype, x.shape))
        assert_equal(captured.replay(), scramble(scramble(fresh, 1), 2))
        assert all((each == -1).all() for each in bystanders), "a replay wrote outside its pool"


def test_a_graph_outlives_its_neighbours(card):
    expected = draw()
    state = expected.to(card.device)
    graphs = {salt: stepper(card, state, salt) for salt in (1, 2, 3)}
    for dropped, new in [(2, 4), (1, 5), (4, 6)]:
        card.api.synchronize()
        graphs.pop(dropped).graph.reset()
        graphs[new] = stepper(card, state, new)
        for salt, graph in graphs.items():
            graph.replay()
            expected = scramble(expected, salt)
        assert_equal(state, expected)


def test_a_reset_graph_captures_again(card):
    x = draw().to(card.device)
    graph = card.new_graph()
    for salt in (1, 2):
        with card.capturing(graph):
            result = scramble(x, salt)
        x.copy_(fresh := draw())
        graph.replay()
        assert_equal(result, scramble(fresh, salt))
        graph.reset()


@pytest.mark.level("standard")
def test_replay_time_against_eager(card, record):
    def chain(values):
        for salt in range(30):
            values = scramble(values, salt)
        return values

    def microseconds(run, repeats=5):
        card.api.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        card.api.synchronize()
        return 1e6 * (time.perf_counter() - start) / repeats

    start = draw()
    x = start.to(card.device)
    captured = card.capture(lambda: chain(x))
    eager = min(microseconds(lambda: chain(x)) for _ in range(3))
    replay = min(microseconds(captured.replay) for _ in range(3))
    ratio = round(eager / replay, 2)
    record(**{"eager µs": round(eager), "replay µs": round(replay), "speed-up": ratio})
    assert_equal(captured.result, chain(start))
