"""Memory pools, and the memory and streams that graphs give back."""

import gc
import re
import time

import pytest
import torch

from accel_testkit import retire_worker
from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble

MIB = 2**20
LARGE = (2048, 1024)  # 8 MiB in float32
# Above the 1984 streams of the largest cards.
MORE_THAN_ALL_STREAMS = 2100
# From driver 25.5.1 a graph takes only stream ids, of which there are up to 65535.
MORE_THAN_ALL_STREAM_IDS = 66_000
COUNTING_SECONDS = 20
OUT_OF_STREAMS = r"207005|207008"


def settled(card):
    card.api.synchronize()
    gc.collect()
    card.api.empty_cache()
    return card.api.memory_reserved()


def forking(card, x, sides):
    """Adds 1 to a row of `x` on each side stream, and to the last row on the main one."""

    def body():
        for row, stream in enumerate(card.sides[:sides]):
            with card.forked(stream):
                x[row].add_(1)
        x[-1].add_(1)
        card.join(*card.sides[:sides])

    return body


@pytest.mark.parametrize("waits", ["before_switching", "after_switching"])
def test_memory_taken_straight_after_a_fork_is_the_graphs(card, waits):
    x, side = draw().to(card.device), card.sides[0]

    def body():
        if waits == "before_switching":
            side.wait_stream(card.capture_stream)
        with card.on(side):
            if waits == "after_switching":
                side.wait_stream(card.capture_stream)
            temporary = torch.empty_like(x)
            x.add_(temporary.fill_(1))
        card.join(side)
        return temporary.data_ptr()

    for _ in range(100):  # where the fork races with the task queue, some round loses
        captured = card.capture(body)
        with card.on(side):
            bystanders = [torch.empty_like(x) for _ in range(4)]
        addresses = [each.data_ptr() for each in bystanders]
        assert captured.result not in addresses, "eager work was given the graph's memory"
        del bystanders, captured
        card.api.empty_cache()


def test_a_private_pool_is_hidden_from_eager_work(card):
    x = draw().to(card.device)
    addresses = set()

    def body():
        temporary = scramble(x, 1)
        addresses.add(temporary.data_ptr())
        return scramble(temporary, 2)

    captured = card.capture(body)
    with card.on(card.capture_stream):
        bystanders = [torch.full_like(x, -1) for _ in range(32)]
        captured.replay()
        assert addresses.isdisjoint(each.data_ptr() for each in bystanders)
        assert_equal(torch.stack(bystanders), torch.full((32, *x.shape), -1.0))


@pytest.mark.parametrize("by", ["handle", "graph"])
def test_graphs_that_share_a_pool_share_memory(card, by):
    x = draw(shape=LARGE).to(card.device)

    def body(salt):
        return lambda: scramble(x, salt)[:4].clone()

    before = settled(card)
    handle = card.api.graph_pool_handle() if by == "handle" else None
    graphs = [card.capture(body(0), handle)]
    for_one = settled(card) - before
    graphs += [card.capture(body(salt), handle or graphs[0].graph.pool()) for salt in (1, 2, 3)]
    assert for_one > 0
    assert settled(card) - before == for_one
    x.copy_(fresh := draw(shape=LARGE))
    for graph in graphs:
        graph.replay()
    for salt, graph in enumerate(graphs):
        assert_equal(graph.result, scramble(fresh[:4], salt), what=f"graph {salt}'s result")


def test_a_shared_pool_lives_until_its_last_graph(card):
    x = draw().to(card.device)
    first = card.capture(lambda: scramble(x, 1))
    second = card.capture(lambda: scramble(x, 2), first.graph.pool())
    del first
    settled(card)
    x.copy_(fresh := draw())
    assert_equal(second.replay(), scramble(fresh, 2))


def test_a_pool_is_released_with_its_graph_and_results(card):
    start = draw(shape=LARGE)
    x = start.to(card.device)
    before = settled(card)
    captured = card.capture(lambda: x + 1)
    result = captured.replay()
    card.api.synchronize()
    del captured
    assert settled(card) > before
    assert_equal(result, start + 1, what="a result that outlives its graph")
    del result
    assert settled(card) == before


def test_captures_and_replays_leak_no_memory(card):
    """The card's count of free memory moves with other jobs too, but not in every round."""
    x = torch.zeros(3, 16, device=card.device)

    def free_memory_after(captures):
        for _ in range(captures):
            captured = card.capture(lambda: (forking(card, x, 2)(), x + 1))
            for _ in range(3):
                captured.replay()
            card.api.synchronize()
            captured.graph.reset()
        del captured
        return settled(card), card.api.mem_get_info()[0]

    reserved, free = free_memory_after(20)  # the runtime fills pools of its own at first
    # A leak shows in every round; growth of those pools does not.
    losses = []
    while len(losses) < 6 and min(losses, default=2 * MIB) >= 2 * MIB:
        reserved_now, free_now = free_memory_after(40)
        assert reserved_now == reserved
        losses.append(free - free_now)
        free = free_now
    assert min(losses) < 2 * MIB, f"40 captures lost {min(losses) / MIB:.1f} MiB of the card"


@pytest.mark.configurations("queue0-plain", "queue1-plain")  # the allocator plays no part
def test_a_dropped_graph_gives_its_own_memory_back(card):
    """A graph's tasks lie on the card, outside any pool: at least 32 KiB for each stream."""
    x = torch.zeros(9, 16, device=card.device)

    def free_memory_after_a_round():
        graphs = [card.capture(forking(card, x, 8)) for _ in range(16)]
        for graph in graphs:
            graph.replay()
        card.api.synchronize()
        del graphs, graph
        settled(card)
        return card.api.mem_get_info()[0]

    free, losses = free_memory_after_a_round(), []
    while len(losses) < 6 and min(losses, default=2 * MIB) >= 2 * MIB:
        losses.append(free - (free := free_memory_after_a_round()))
    assert min(losses) < 2 * MIB, f"16 dropped graphs kept {min(losses) / MIB:.1f} MiB of the card"


@pytest.mark.configurations("queue0-plain", "queue1-plain")  # the allocator plays no part
@pytest.mark.parametrize("sides", [8, pytest.param(0, marks=pytest.mark.level("standard"))])
def test_destroyed_graphs_give_their_streams_back(card, sides):
    x = torch.zeros(sides + 1, 16, device=card.device)
    captures = MORE_THAN_ALL_STREAMS // max(sides, 1)
    for _ in range(captures):
        captured = card.capture(forking(card, x, sides))
        captured.replay()
        card.api.synchronize()
        captured.graph.reset()
    assert_equal(x, torch.full(x.shape, float(captures)))


@pytest.mark.level("full")
@pytest.mark.configurations("queue0-plain")
def test_destroyed_graphs_give_their_stream_ids_back(card):
    sides = len(card.sides)
    x = torch.zeros(sides + 1, 16, device=card.device)
    captures = MORE_THAN_ALL_STREAM_IDS // (sides + 1)
    for _ in range(captures - 1):
        card.capture(forking(card, x, sides)).graph.reset()
    last = card.capture(forking(card, x, sides))
    last.replay()
    assert_equal(x, torch.ones(x.shape))


@pytest.mark.level("full")
@pytest.mark.configurations("queue0-plain")  # with the queue on, running out ends the process
def test_as_many_graphs_fit_the_second_time(card, record):
    """With drivers before 25.5.1 this takes every stream of the card, so it needs an idle one."""
    card.need("graphs")
    retire_worker()  # torch_npu's allocator never leaves a capture that failed to begin
    x = torch.zeros(2, 16, device=card.device)
    refused = []  # kept alive, because the allocator still points at them

    def count(sides):
        """How many were captured, and whether the streams ran out."""
        graphs, refusals = [], len(refused)
        deadline = time.monotonic() + COUNTING_SECONDS
        x.zero_()
        while len(graphs) < MORE_THAN_ALL_STREAMS and time.monotonic() < deadline:
            graph = card.new_graph()
            try:
                with card.capturing(graph):
                    forking(card, x, sides)()
            except RuntimeError as error:
                if not re.search(OUT_OF_STREAMS, str(error)):
                    raise
                refused.append(graph)
                break
            graph.replay()  # now: after a refusal, some releases cannot replay until they capture
            graphs.append(graph)
        assert x[-1, 0].item() == len(graphs) > 0
        for graph in graphs:
            graph.reset()
        return len(graphs), len(refused) > refusals

    first = {"one stream": count(0), "two streams": count(1)}
    record(**{name: n if ran_out else f"at least {n}" for name, (n, ran_out) in first.items()})
    for sides, (name, (at_first, _)) in enumerate(first.items()):
        again, ran_out = count(sides)
        assert again >= at_first or not ran_out, f"{name}: {at_first} graphs fitted, then {again}"
