"""What a capture forbids: each fails with its documented code, and the process goes on working."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from accel_testkit import unsupported
from accel_testkit.tensors import assert_equal
from npu_graph_tests.programs import SHAPES, Program, check_program
from npu_graph_tests.values import draw, scramble


class Scene:
    """What an illegal call has at hand."""

    def __init__(self, card):
        self.card, self.side = card, card.sides[0]
        self.x = draw().to(card.device)

    def captured_event(self):
        return self.card.capture_stream.record_event()

    def poll_captured_event(self):
        event = self.captured_event()
        while not event.query():  # torch_npu answers for itself until its queue has made the record
            time.sleep(0)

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


# The code, and the call.
CALLS = {
    "item": (107027, lambda scene: scene.x[0, 0].item()),
    "condition": (107027, lambda scene: bool(scene.x[0, 0])),
    "stream_sync": (107027, lambda scene: scene.card.capture_stream.synchronize()),
    "stream_query": (107027, lambda scene: scene.card.capture_stream.query()),
    "side_stream_sync": (107027, lambda scene: scene.fork().synchronize()),
    "device_sync": (107027, lambda scene: scene.card.api.synchronize()),
    "event_sync": (107028, lambda scene: scene.captured_event().synchronize()),
    "event_query": (107028, Scene.poll_captured_event),
    "copy_to_host": (107030, lambda scene: scene.x.cpu()),
    "unjoined": (107025, Scene.fork),
    "one_of_two_unjoined": (107025, Scene.join_one_of_two),
    "work_after_join": (107025, Scene.work_after_join),
}


def refused(card, code):
    """The codes are CANN's. CUDA need only refuse."""
    return pytest.raises(RuntimeError, match=str(code) if card.device.type == "npu" else None)


def assert_still_works(card):
    for captured in (False, True):
        check_program(card, Program(SHAPES["chained"], slow_stream=1), captured=captured)


@pytest.mark.parametrize("name", CALLS)
def test_illegal_call(card, name):
    code, call = CALLS[name]
    scene = Scene(card)
    earlier = card.capture(lambda: scene.x + 1)
    with refused(card, code), card.capturing(card.new_graph()):
        scene.x.add_(1)
        call(scene)
    assert_still_works(card)
    scene.x.copy_(fresh := draw())
    assert_equal(earlier.replay(), fresh + 1, what="a graph from before the failure")


def test_the_cache_can_be_emptied_after_a_capture_that_could_not_end(card):
    scene = Scene(card)
    with refused(card, 107025), card.capturing(card.new_graph()):
        scene.fork()
    card.api.empty_cache()
    assert_still_works(card)


# torch_npu makes this call from its task queue, which hides the code and does not survive it.
@pytest.mark.configurations("queue0-plain", "queue0-expandable")
def test_waiting_on_an_event_from_outside(card):
    event = card.sides[0].record_event()
    with refused(card, 107024), card.capturing(card.new_graph()):
        event.wait()
    assert_still_works(card)


def record_inside_the_group(scene):
    scene.card.api.Event().record()


def work_beside_the_group(scene):
    with scene.card.on(scene.side):
        scene.x.add_(1)


GROUP_INTRUDERS = {
    "record": (507009, record_inside_the_group),
    "work_on_another_stream": (107034, work_beside_the_group),
    "second_group": (107034, lambda scene: scene.card.api.graph_task_group_begin(scene.side)),
}


@pytest.mark.configurations("queue0-plain")
@pytest.mark.parametrize("name", GROUP_INTRUDERS)
def test_a_task_refused_in_a_task_group_costs_the_capture(card, name):
    """A graph that lacks the refused task must never be handed out."""
    card.require("graph_task_group_begin")
    code, intrude = GROUP_INTRUDERS[name]
    scene = Scene(card)

    def capture():
        scene.fork()
        card.api.graph_task_group_begin(card.capture_stream)
        try:
            with refused(card, code):
                intrude(scene)
        finally:  # a group that is left open would spoil the stream for later cases
            with contextlib.suppress(RuntimeError):
                card.api.graph_task_group_end(card.capture_stream)
        card.join(scene.side)

    with refused(card, 507903):
        card.capture(capture)
    assert_still_works(card)


@pytest.mark.configurations("queue0-plain")
def test_an_event_stays_captured_when_it_is_recorded_outside(card):
    if card.device.type != "npu":
        unsupported("this rule is CANN's")
    start = draw()
    x, event = start.to(card.device), card.api.Event()

    def body():
        event.record()
        event.record(card.sides[0])
        with refused(card, 107028):
            event.query()
        return x + 1

    assert_equal(card.capture(body).replay(), start + 1)
    event.synchronize()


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
    card.need("graphs")
    with (
        pytest.raises(RuntimeError, match="TASK_QUEUE_ENABLE"),
        card.capturing(card.unchecked_graph()),
    ):
        pass
    check_program(card, Program(SHAPES["chained"], slow_stream=1), captured=False)
