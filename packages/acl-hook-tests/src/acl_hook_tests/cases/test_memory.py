"""A hook that is hit proves little: what it sees must add up."""

from collections import Counter

import pytest

from acl_hook_tests.harness.launcher import require_out_of_memory, require_pinned_frees
from acl_hook_tests.harness.plan import BIG
from acl_hook_tests.interposition.records import OVER_LIMIT, PINNED
from acl_hook_tests.interposition.symbols import Effect

PADDING = 32
PAIRS = {"aclrtMapMem": "aclrtUnmapMem", "aclrtReserveMemAddress": "aclrtReleaseMemAddress"}


@pytest.fixture
def watched(launcher, mode):
    watched = launcher.watched(mode)
    launcher.step(watched.child, "allocate", mode)
    watched.require_lookups()
    return watched


def held_ranges(calls):
    """The addresses that have memory behind them, after these calls."""
    sizes = {}
    for call in calls:
        if call.result != 0:
            continue
        if call.symbol.effect is Effect.ALLOCATE_DEVICE or call.name == "aclrtMapMem":
            sizes[call.values[0]] = call.arguments["size"]
        elif call.symbol.effect is Effect.FREE_DEVICE or call.name == "aclrtUnmapMem":
            sizes.pop(call.values[0], None)
    return [range(start, start + size) for start, size in sizes.items()]


def test_every_free_follows_an_allocation(watched):
    calls = watched.first.calls
    assert any(call.change < 0 for call in calls), "the hook saw nothing freed"
    unknown = [f"{call.name}({call.values[0]:#x})" for call in calls if call.frees_unknown_memory]
    assert not unknown, f"the hook never saw this memory allocated: {', '.join(unknown)}"


@pytest.mark.parametrize("name", ["allocate", "pin"])
def test_every_allocation_is_freed(launcher, mode, watched, name):
    step = launcher.step(watched.child, name, mode)
    if name == "pin":
        require_pinned_frees(step)
    calls = watched.first.calls_in(step)
    # CANN keeps device memory of its own once it has copied, so that step is judged on the host.
    calls = [call for call in calls if name == "allocate" or call.card == PINNED]
    allocated = {call.allocation for call in calls if call.change > 0}
    assert allocated, "the hook saw nothing allocated"
    left = allocated - {call.allocation for call in calls if call.change < 0}
    assert not left, f"the hook saw no free for {len(left)} of {len(allocated)} allocations"
    for opening, closing in PAIRS.items():
        opened, closed = (
            Counter(call.values[0] for call in calls if call.name == each and call.result == 0)
            for each in (opening, closing)
        )
        assert opened == closed, f"{opening} and {closing} do not pair"


def test_sizes_agree_with_torch(mode, watched):
    first, *moments = watched.child.steps["allocate"].facts["moments"]
    for moment in moments:
        calls = [call for call in watched.first.calls if first["time"] < call.end < moment["time"]]
        seen = sum(call.change for call in calls if call.card != PINNED)
        if mode == "uncached":  # torch keeps no statistics here
            least = sum(size for _, size in moment["tensors"])
            most = least + PADDING * len(moment["tensors"])
            assert least <= seen <= most, f"tensors hold {least} bytes, and the hook saw {seen}"
        else:
            reserved = moment["reserved"] - first["reserved"]
            assert seen == reserved, f"torch reserved {reserved} bytes, and the hook saw {seen}"


def test_tensors_lie_in_memory_that_the_hook_saw(watched):
    for moment in watched.child.steps["allocate"].facts["moments"]:
        ranges = held_ranges(call for call in watched.first.calls if call.end < moment["time"])
        for start, size in moment["tensors"]:
            overlaps = (range(max(start, r.start), min(start + size, r.stop)) for r in ranges)
            covered = sum(map(len, overlaps))
            assert covered == size, f"the hook saw {covered} of the {size} bytes at {start:#x}"


def test_allocations_are_on_the_chosen_card(run, watched):
    cards = {call.card for call in watched.first.calls if call.change > 0} - {PINNED}
    assert cards == {run.card}, f"a hook would charge cards {sorted(cards)} for card {run.card}"


def test_refusal_is_out_of_memory_and_the_process_goes_on(launcher, mode, watched):
    step = launcher.step(watched.child, "exhaust", mode)
    refusals = [call for call in watched.second.calls_in(step) if call.flags & OVER_LIMIT]
    assert refusals, f"two tensors of {BIG} bytes did not reach the hook's limit"
    require_out_of_memory(step, mode)
