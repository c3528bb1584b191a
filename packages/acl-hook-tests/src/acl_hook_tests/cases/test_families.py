"""Every family of calls reaches a preloaded hook, whether it is linked or looked up."""

import pytest

from acl_hook_tests.harness.expectations import EXPECTATIONS, LOOKED_UP
from acl_hook_tests.harness.plan import LEVELS, TOUR
from acl_hook_tests.harness.witness import BYPASS
from acl_hook_tests.trace.chrome import write_trace


def test_hooked_workload_is_right_and_exits_cleanly(lab, mode, record, artefacts):
    watched = lab.watched(mode)
    record(mode=mode, seen=sorted({call.name for call in watched.first.calls}))
    with (artefacts / "trace.json").open("w") as file:
        write_trace(file, watched.first.logs)
    problem = watched.child.problem_at_exit()
    assert not problem, problem
    # Last, since a chip may lack graphs.
    for name in sorted(TOUR, key="graph".__eq__):
        lab.step(watched.child, name, mode)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        pytest.param(mode, each, id=f"{mode}-{each.name}", marks=pytest.mark.level(level))
        for mode, level in LEVELS.items()
        for each in EXPECTATIONS
        if mode in each.modes
    ],
)
def test_hook_sees(lab, mode, expected, record):
    watched = lab.watched(mode)
    step = lab.step(watched.child, expected.step or "streams", mode)
    calls = watched.first.calls_in(step) if expected.step else watched.first.calls
    if any(call.name in expected.routes for call in calls):
        return
    record(mode=mode, missed=next(iter(expected.routes)))
    is_bypassed = watched.first.is_bypassed and LOOKED_UP in expected.routes.values()
    cause = f": {BYPASS}" if is_bypassed else ""
    raise AssertionError(f"the hook saw no {' or '.join(expected.routes)}{cause}")
