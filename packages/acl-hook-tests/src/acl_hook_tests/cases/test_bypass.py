"""The two routes from torch_npu to CANN. These run first, since most other cases need both."""

import pytest

from acl_hook_tests.harness.hooks import BYPASS
from acl_hook_tests.suite import fixing_releases


@pytest.fixture
def tracer(launcher):
    watched = launcher.watched("plain")
    launcher.step(watched.child, "allocate")
    return watched.first


def test_looked_up_symbols_reach_a_preload(tracer, record):
    assert tracer.calls, "the hook saw nothing"
    if tracer.is_bypassed:
        record(bypassed=True)
        raise AssertionError(f"{BYPASS}. It is fixed in {fixing_releases()}")


def test_linked_symbols_reach_a_preload(tracer):
    assert "aclrtFree" in {call.name for call in tracer.calls}, "the hook saw no aclrtFree"
