"""Every family of calls reaches a preloaded hook, whether it is linked or looked up."""

import pytest

from acl_hook_tests.harness.expectations import EXPECTATIONS, LOOKED_UP
from acl_hook_tests.harness.launcher import require_pinned_frees
from acl_hook_tests.harness.plan import LEVELS, STEPS_WITH_GRAPH_LAST
from acl_hook_tests.trace.chrome import write_trace


def test_hooked_workload_is_right_and_exits_cleanly(launcher, mode, record, artefacts):
    watched = launcher.watched(mode)
    record(mode=mode, seen=sorted({call.name for call in watched.first.calls}))
    with (artefacts / "trace.json").open("w") as file:
        write_trace(file, watched.first.logs)
    problem = watched.child.problem_at_exit()
    assert not problem, problem
    for name in STEPS_WITH_GRAPH_LAST:
        launcher.step(watched.child, name, mode)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        pytest.param(mode, each, id=f"{mode}-{each.name}", marks=pytest.mark.level(level))
        for mode, level in LEVELS.items()
        for each in EXPECTATIONS
        if mode in each.modes
    ],
)
def test_hook_sees(launcher, mode, expected, record):
    watched = launcher.watched(mode)
    step = launcher.step(watched.child, expected.step or "streams", mode)
    calls = watched.first.calls_in(step) if expected.step else watched.first.calls
    if any(call.name in expected.routes for call in calls):
        return
    if expected.name == "free-pinned":
        require_pinned_frees(step)
    record(mode=mode, missed=next(iter(expected.routes)))
    if LOOKED_UP in expected.routes.values():
        watched.require_lookups()
    raise AssertionError(f"the hook saw no {' or '.join(expected.routes)}")
