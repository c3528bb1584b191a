"""Streams and events outside capture."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble


def poll(is_done):
    while not is_done():  # if it never is, the watchdog reports a hang
        time.sleep(0)


# Each is given the card, a stream and an event at its end.
HOST_WAITS = {
    "stream.synchronize": lambda card, stream, event: stream.synchronize(),
    "event.synchronize": lambda card, stream, event: event.synchronize(),
    "device.synchronize": lambda card, stream, event: card.api.synchronize(),
    "stream.query": lambda card, stream, event: poll(stream.query),
    "event.query": lambda card, stream, event: poll(event.query),
}


@pytest.mark.parametrize("wait", HOST_WAITS)
def test_the_host_sees_all_work_after_waiting(card, wait):
    streams = card.sides[:3]
    sources = [draw().to(card.device) for _ in streams]
    landings = [torch.zeros_like(draw()).pin_memory() for _ in streams]
    events = [card.api.Event() for _ in streams]
    for round_ in range(3):
        expected = [scramble(source.cpu(), round_) for source in sources]
        for stream, source, landing, event in zip(streams, sources, landings, events, strict=True):
            with card.on(stream):
                card.delay()
                landing.copy_(scramble(source, round_), non_blocking=True)
                if wait.startswith("event"):  # otherwise the copy stays the stream's last task
                    event.record()
        for index in reversed(range(len(streams))):
            HOST_WAITS[wait](card, streams[index], events[index])
            assert_equal(landings[index], expected[index], what=f"stream {index}'s copy")


def test_work_on_one_stream_keeps_its_order(card, dtype):
    expected = draw(dtype)
    x = expected.to(card.device)
    with card.forked(card.sides[0]):
        for salt in range(40):
            x.copy_(scramble(x, salt))
            expected = scramble(expected, salt)
    card.join(card.sides[0])
    assert_equal(x, expected)


def test_a_wait_holds_the_record_that_it_saw(card):
    start = draw()
    x = start.to(card.device)
    producer, consumer, idle = card.sides[:3]
    event = card.api.Event()
    with card.forked(producer):
        card.delay()
        x.add_(1)
        event.record()
    consumer.wait_event(event)
    event.record(idle)
    event.synchronize()
    with card.on(consumer):
        assert_equal(x + 1, start + 2)


def test_a_wait_outlives_its_event(card):
    start = draw()
    x = start.to(card.device)
    with card.forked(card.sides[0]):
        card.delay()
        x.add_(1)
        card.sides[1].wait_event(card.sides[0].record_event())
    successors = [card.sides[2].record_event() for _ in range(8)]
    successors[-1].synchronize()
    with card.on(card.sides[1]):
        assert_equal(x + 1, start + 2)


def test_one_event_releases_every_waiter(card):
    start = draw()
    x = start.to(card.device)
    card.delay()
    x.add_(1)
    event = card.api.current_stream().record_event()
    results = []
    for salt, stream in enumerate(card.sides):
        stream.wait_event(event)
        with card.on(stream):
            results.append(scramble(x, salt))
    for salt, stream in enumerate(card.sides):
        with card.on(stream):
            assert_equal(results[salt], scramble(start + 1, salt), what=f"waiter {salt}'s result")


def test_an_event_never_recorded_blocks_nothing(card):
    event = card.api.Event()
    card.api.current_stream().wait_event(event)
    start = draw()
    assert_equal(start.to(card.device) + 1, start + 1)
    assert event.query()


def test_events_time_the_work_between_them(card):
    start, middle, end = (card.api.Event(enable_timing=True) for _ in range(3))
    began = time.perf_counter()
    for event in (start, middle):
        event.record()
        card.delay()
    end.record()
    end.synchronize()
    host_milliseconds = 1000 * (time.perf_counter() - began)
    first, second = start.elapsed_time(middle), middle.elapsed_time(end)
    whole = start.elapsed_time(end)
    assert first > 0
    assert second > 0
    assert whole == pytest.approx(first + second, rel=0.01, abs=0.01)
    assert whole <= 1.05 * host_milliseconds + 0.1  # the card has its own clock


def test_threads_work_on_their_own_streams(card):
    starts = [draw() for _ in range(4)]
    together = threading.Barrier(len(starts))

    def chain(x):
        for salt in range(20):
            x = scramble(x, salt)
        return x

    def work(stream, start):
        card.api.set_device(card.device)
        together.wait()
        with card.on(stream):
            return chain(start.to(card.device)).cpu()

    with ThreadPoolExecutor(len(starts)) as pool:
        for start, result in zip(starts, pool.map(work, card.sides, starts), strict=True):
            assert_equal(result, chain(start))
