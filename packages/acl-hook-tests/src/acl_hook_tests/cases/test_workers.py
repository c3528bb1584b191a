"""Hooks stay in place in new threads and spawned processes."""

import pytest

from acl_hook_tests.harness.plan import SPAWNING_MODES, TENSOR


def check_first_allocation(watched, step):
    watched.require_lookups()
    facts = step.facts
    calls = watched.first.calls_of(facts["process"])
    calls = [each for each in calls if each.thread == facts["thread"] and each.start > step.start]
    allocated = sum(call.change for call in calls if call.change > 0)
    assert allocated >= TENSOR, f"the hook saw {allocated} bytes of a tensor of {TENSOR}"
    failed = [call.name for call in calls if call.symbol.effect.allocates and call.result != 0]
    assert not failed, f"{failed[0]} failed"


def test_first_call_of_a_thread_is_an_allocation(launcher, mode):
    watched = launcher.watched(mode)
    check_first_allocation(watched, launcher.step(watched.child, "thread", mode))


@pytest.mark.level("standard")
@pytest.mark.parametrize("mode", SPAWNING_MODES)
def test_spawned_worker_is_hooked(launcher, mode):
    watched = launcher.watched(mode)
    check_first_allocation(watched, launcher.step(watched.child, "spawn", mode))
