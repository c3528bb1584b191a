"""Sizes and counts of real jobs, where a counter wraps, a table fills, or another path is taken."""

import pytest
import torch

from accel_testkit import unsupported
from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble

MIB, GIB = 2**20, 2**30
pytestmark = [
    pytest.mark.level("standard"),
    pytest.mark.configurations("queue1-expandable", "user"),
]
full = pytest.mark.level("full")
modes = pytest.mark.parametrize("captured", [False, True], ids=["eager", "captured"])


@pytest.fixture(autouse=True)
def _give_memory_back(card):
    yield
    card.api.empty_cache()


def need_memory(card, size):
    """A neighbour's job keeps most of what is free."""
    if card.api.mem_get_info()[0] < 3 * size:
        unsupported(f"the card has less than {3 * size // MIB} MiB free")


def runner(card, body, captured):
    return card.capture(body).replay if captured else body


@modes
@pytest.mark.parametrize("mebibytes", [130, pytest.param(4100, marks=full)])
def test_long_copies_arrive_whole(card, mebibytes, captured):
    need_memory(card, 2 * mebibytes * MIB)
    count = mebibytes * MIB // 8 + 3
    source = torch.arange(count, out=torch.empty(count, dtype=torch.int64, pin_memory=True))
    landing = torch.zeros(count, dtype=torch.int64, pin_memory=True)
    first, second = (torch.zeros(count, dtype=torch.int64, device=card.device) for _ in range(2))

    def round_trip():
        first.copy_(source, non_blocking=True)
        second.copy_(first, non_blocking=True)
        landing.copy_(second, non_blocking=True)

    runner(card, round_trip, captured)()
    card.api.synchronize()
    if not torch.equal(landing, source):
        assert_equal(landing, source, what="the words that came back")


@modes
def test_work_reaches_the_far_end_of_a_large_pool(card, captured):
    """As in a KV cache: byte offsets pass 2^31 and 2^32. Only the windows are ever touched."""
    width = 1000
    need_memory(card, 4 * GIB)
    pool = torch.empty(GIB + 2 * width, device=card.device)
    starts = [0, GIB // 2 - width // 2, GIB // 2 + width, GIB - width, GIB]
    windows = [pool[start : start + width] for start in starts]
    uploads = [draw(shape=(width,)).pin_memory() for _ in windows]

    def body():
        for window, upload in zip(windows, uploads, strict=True):
            window.copy_(upload, non_blocking=True)
        for salt, window in enumerate(windows):
            window.add_(salt)
        return torch.stack(windows)

    expected = torch.stack([upload + salt for salt, upload in enumerate(uploads)])
    assert_equal(runner(card, body, captured)(), expected)


@pytest.mark.parametrize("mebibytes", [40, pytest.param(2100, marks=full)])
def test_a_graph_of_large_tensors(card, mebibytes):
    need_memory(card, 4 * mebibytes * MIB)
    row = draw(shape=(1, 1021))
    x = torch.zeros(mebibytes * MIB // (4 * row.numel()), row.numel(), device=card.device)

    def body():
        with card.forked(card.sides[0]):
            side = x * 2
        main = x + 1
        card.join(card.sides[0])
        return main.add_(side)

    captured = card.capture(body)
    x.copy_(row.to(card.device))
    result, expected = captured.replay().cpu(), (3 * row + 1).expand(x.shape)
    if not torch.equal(result, expected):
        assert_equal(result, expected)


@pytest.mark.parametrize("layers", [400, pytest.param(3000, marks=full)])
def test_a_graph_of_many_forked_layers(card, layers):
    """Its streams outgrow a hardware queue, which holds 2048 tasks, and go on in further ones."""
    start = draw()
    main, side = start.to(card.device), torch.zeros_like(start, device=card.device)

    def body():
        for _ in range(layers):
            main.add_(1).add_(2).sub_(2)
            with card.forked(card.sides[0]):
                side.copy_(main)
                side.add_(1)
            card.join(card.sides[0])
            main.copy_(side)

    captured = card.capture(body)
    captured.replay()
    captured.replay()
    assert_equal(main, start + 4 * layers)


def test_a_graph_across_most_of_torchs_streams(card):
    streams = {card.api.Stream() for _ in range(32)} - {card.capture_stream}
    streams = sorted(streams, key=lambda stream: stream.stream_id)[:24]
    x = draw().to(card.device)

    def body():
        card.delay()
        shared = scramble(x, 1)
        results = []
        for salt, stream in enumerate(streams):
            with card.forked(stream):
                results.append(shared + salt)
        card.join(*streams)
        return torch.stack(results), shared

    captured = card.capture(body)
    for _ in range(2):
        x.copy_(fresh := draw())
        expected = torch.stack([scramble(fresh, 1) + salt for salt in range(len(streams))])
        assert_equal(captured.replay()[0], expected)


@pytest.mark.parametrize("count", [300, pytest.param(900, marks=full)])
def test_many_graphs_stay_alive_in_one_pool(card, count):
    """A server captures a graph for each layer and batch size."""
    x = torch.zeros(count, 8, device=card.device)
    pool = card.api.graph_pool_handle()
    graphs = [card.capture(lambda row=row: x[row].add_(row), pool) for row in range(count)]
    for graph in [*graphs, *reversed(graphs)]:
        graph.replay()
    assert_equal(x, 2 * torch.arange(float(count))[:, None].expand(x.shape))


@pytest.mark.parametrize("count", [1500, pytest.param(70_000, marks=full)])
def test_an_old_event_holds_behind_a_backlog_of_newer_ones(card, count):
    start = draw()
    x = start.to(card.device)
    producer, consumer, busy = card.sides[:3]
    with card.forked(producer):
        for _ in range(20):
            card.delay()
        x.add_(1)
        oldest = producer.record_event()
    newer = [busy.record_event() for _ in range(count)]
    consumer.wait_event(oldest)
    with card.on(consumer):
        assert_equal(x + 1, start + 2)
    newer[-1].synchronize()
    assert all(event.query() for event in newer[:: count // 100])


def test_more_work_than_a_queue_holds_waits_behind_another_stream(card):
    start = draw()
    x = start.to(card.device)
    with card.forked(card.sides[0]):
        card.delay()
        x.mul_(2)
    card.join(card.sides[0])
    for _ in range(5000):
        x.add_(1)
    assert_equal(x, 2 * start + 5000)
