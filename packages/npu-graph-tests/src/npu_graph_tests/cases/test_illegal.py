"""What a capture forbids: each fails with its documented code, and the process goes on working."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import torch

from accel_testkit import retire_worker
from accel_testkit.tensors import assert_equal
from npu_graph_tests.programs import SHAPES, Program, check_program
from npu_graph_tests.values import draw, scramble


class Scene:
    """What an illegal call has at hand. All of it is made before the capture."""

    def __init__(self, card):
        self.card, self.side = card, card.sides[0]
        self.x = draw().to(card.device)
        self.other = card.capture(lambda: self.x + 1)
        self.outside_event = card.sides[1].record_event()

    def captured_event(self):
        return self.card.capture_stream.record_event()

    def fork(self):
        with self.card.forked(self.side):
            self.x.add_(1)
        return self.side

    def work_after_join(self):
        self.card.join(self.fork())
        with self.card.on(self.side):
            self.x.add_(1)

    def join_one_of_two(self):
        self.card.join(self.fork())
        with self.card.forked(self.card.sides[1]):
            self.x.add_(1)


class Illegal(NamedTuple):
    code: int
    call: Callable[[Scene], object]
    is_queued: bool = False
    """torch_npu makes the call from its task queue, which does not survive an error."""


CALLS = {
    "item": Illegal(107027, lambda s: s.x[0, 0].item()),
    "condition": Illegal(107027, lambda s: bool(s.x[0, 0])),
    "copy_to_host": Illegal(107027, lambda s: s.x.cpu()),
    "stream_sync": Illegal(107027, lambda s: s.card.capture_stream.synchronize()),
    "stream_query": Illegal(107027, lambda s: s.card.capture_stream.query()),
    "side_stream_sync": Illegal(107027, lambda s: s.fork().synchronize()),
    "device_sync": Illegal(107027, lambda s: s.card.api.synchronize()),
    "event_sync": Illegal(107028, lambda s: s.captured_event().synchronize()),
    "event_query": Illegal(107028, lambda s: s.captured_event().query()),
    "unjoined": Illegal(107025, Scene.fork),
    "one_of_two_unjoined": Illegal(107025, Scene.join_one_of_two),
    "work_after_join": Illegal(107025, Scene.work_after_join),
    "outside_event": Illegal(107024, lambda s: s.outside_event.wait(), is_queued=True),
    "default_stream_joins": Illegal(
        107031, lambda s: s.card.api.default_stream().wait_event(s.captured_event()), is_queued=True
    ),
}


def refused(card, code):
    """The codes are CANN's. CUDA need only refuse."""
    return pytest.raises(RuntimeError, match=str(code) if card.device.type == "npu" else None)


def assert_still_works(card):
    for captured in (False, True):
        check_program(card, Program(SHAPES["chained"], slow_stream=1), captured=captured)


def attempt(card, name):
    scene = Scene(card)
    with refused(card, CALLS[name].code), card.capturing(card.new_graph()):
        scene.x.add_(1)
        CALLS[name].call(scene)
    return scene


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.configurations("queue0-plain", "queue0-expandable"))
        if illegal.is_queued
        else name
        for name, illegal in CALLS.items()
    ],
)
def test_illegal_call(card, name):
    scene = attempt(card, name)
    assert_still_works(card)
    scene.x.copy_(fresh := draw())
    assert_equal(scene.other.replay(), fresh + 1, what="a graph from before the failure")


@pytest.mark.level("full")
@pytest.mark.configurations("queue1-plain")
@pytest.mark.parametrize("name", [name for name, illegal in CALLS.items() if illegal.is_queued])
def test_illegal_call_from_the_task_queue(card, name):
    retire_worker()
    attempt(card, name)


@pytest.mark.parametrize(
    ("mode", "thread", "is_legal"),
    [
        ("global", "same", False),
        ("global", "other", False),
        ("thread_local", "same", False),
        ("thread_local", "other", True),
        ("relaxed", "same", True),
        ("relaxed", "other", True),
    ],
)
def test_the_mode_decides_who_may_copy_synchronously(card, mode, thread, is_legal):
    start = draw()
    x, bystander = start.to(card.device), start.to(card.device)

    def copy():
        card.api.set_device(card.device)
        with card.on(card.sides[0]):
            return bystander.cpu()

    graph = card.new_graph()
    outcome = contextlib.nullcontext() if is_legal else refused(card, 107030)
    with ThreadPoolExecutor(1) as pool, outcome, card.capturing(graph, mode=mode):
        result = scramble(x, 1)
        copied = pool.submit(copy).result() if thread == "other" else copy()
    if is_legal:
        graph.replay()
        assert_equal(copied, start)
        assert_equal(result, scramble(start, 1))
    assert_still_works(card)


def test_the_default_stream_cannot_be_captured(card):
    with pytest.raises(RuntimeError, match="non-default stream"):
        card.new_graph().capture_begin()
    assert_still_works(card)


def test_a_filled_graph_cannot_capture_again(card):
    start = draw()
    x = start.to(card.device)
    captured = card.capture(lambda: x + 1)
    with pytest.raises(RuntimeError, match="already owns"), card.capturing(captured.graph):
        x.add_(1)
    assert_equal(captured.replay(), start + 1)


def test_an_empty_graph_cannot_be_replayed(card):
    with pytest.raises(RuntimeError, match="without a preceding"):
        card.new_graph().replay()


@pytest.mark.configurations("queue2-plain")
def test_the_second_level_of_the_task_queue_refuses_capture(card):
    with pytest.raises(RuntimeError, match="TASK_QUEUE_ENABLE"):
        card.capture(lambda: None)
    check_program(card, Program(SHAPES["chained"], slow_stream=1), captured=False)
