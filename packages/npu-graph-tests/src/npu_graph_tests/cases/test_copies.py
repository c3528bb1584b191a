"""Pinned and asynchronous copies, and how long their memory lives."""

import pytest
import torch

from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble

GUARD = 255


@pytest.mark.parametrize("captured", [False, True], ids=["eager", "captured"])
@pytest.mark.parametrize(
    "size", [1, 31, 4097, pytest.param(2**21 + 3, marks=pytest.mark.level("standard"))]
)
def test_copies_move_exactly_their_bytes(card, size, captured):
    def guarded(**place):
        return torch.full((size + 6,), GUARD, dtype=torch.uint8, **place)

    source, landing = guarded().pin_memory(), guarded().pin_memory()
    first, second = guarded(device=card.device), guarded(device=card.device)
    hops = {"to the card": first, "on the card": second, "to the host": landing}

    def round_trip():
        previous = source
        for target in hops.values():
            target[3:-3].copy_(previous[3:-3], non_blocking=True)
            previous = target

    send = card.capture(round_trip).replay if captured else round_trip
    for low in (1, 101):  # no byte is the same in both rounds
        expected = guarded()
        expected[3:-3].random_(low, low + 100)
        source.zero_()[3:-3].copy_(expected[3:-3])
        send()
        card.api.synchronize()
        for name, target in hops.items():
            assert_equal(target, expected, what=f"the copy {name}")


@pytest.mark.parametrize("pinned", [True, False], ids=["pinned", "pageable"])
def test_copies_take_their_turn_on_the_stream(card, pinned, dtype):
    before, after = draw(dtype), draw(dtype)
    x = before.to(card.device)
    source = after.pin_memory() if pinned else after
    card.delay()
    early = scramble(x, 1)
    x.copy_(source, non_blocking=True)
    late = scramble(x, 2)
    assert_equal(late, scramble(after, 2), what="the kernel after the copy")
    assert_equal(early, scramble(before, 1), what="the kernel before the copy")


def test_uploads_overlap_work_through_two_buffers(card):
    batches = [draw().pin_memory() for _ in range(6)]
    buffers = [torch.empty_like(batches[0], device=card.device) for _ in range(2)]
    main, uploader = card.api.current_stream(), card.sides[0]
    free = [main.record_event() for _ in buffers]
    results = []
    for index, batch in enumerate(batches):
        slot = index % 2
        uploader.wait_event(free[slot])
        with card.on(uploader):
            buffers[slot].copy_(batch, non_blocking=True)
        card.join(uploader)
        card.delay()
        results.append(scramble(buffers[slot], index))
        free[slot].record(main)
    for index, batch in enumerate(batches):
        assert_equal(results[index], scramble(batch, index), what=f"batch {index}")


def test_a_pinned_block_is_not_reused_under_its_copy(card):
    expected = draw()
    x = torch.empty_like(expected, device=card.device)
    card.delay()
    x.copy_(expected.pin_memory(), non_blocking=True)
    others = [torch.full_like(expected, -1).pin_memory() for _ in range(8)]
    assert_equal(x, expected)
    assert all(other.is_pinned() for other in others)


def test_record_stream_keeps_a_block_for_a_late_reader(card, dtype):
    expected = draw(dtype)
    x = expected.to(card.device)
    reader = card.sides[0]
    with card.forked(reader):
        card.delay()
        seen = x.clone()
    x.record_stream(reader)
    del x
    overwriters = [torch.full_like(expected, -1, device=card.device) for _ in range(8)]
    assert_equal(overwriters[-1], torch.full_like(expected, -1))
    card.join(reader)
    assert_equal(seen, expected, what="what the late reader saw")


def test_record_stream_gives_the_block_back(card):
    def lend():
        x = torch.ones(2**20, device=card.device)
        with card.forked(card.sides[0]):
            x.add_(1)
        x.record_stream(card.sides[0])
        del x
        card.api.synchronize()

    lend()
    reserved = card.api.memory_reserved()
    for _ in range(8):
        lend()
    assert card.api.memory_reserved() <= reserved


def test_record_stream_inside_a_capture(card):
    x = draw().to(card.device)

    def body():
        temporary = scramble(x, 1)
        with card.forked(card.sides[0]):
            card.delay()
            late = scramble(temporary, 2)
        temporary.record_stream(card.sides[0])
        del temporary
        overwriters = [torch.full_like(x, -1) for _ in range(4)]
        card.join(card.sides[0])
        return late, overwriters

    captured = card.capture(body)
    for _ in range(2):
        x.copy_(fresh := draw())
        assert_equal(captured.replay()[0], scramble(scramble(fresh, 1), 2))
