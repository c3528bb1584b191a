"""Two libraries that define the same symbols."""

import functools
import os

import pytest

from acl_hook_tests.harness.plan import BIG
from acl_hook_tests.harness.witness import BYPASS, Note, PlainHook, Witness
from acl_hook_tests.interposition.preload import preload_value
from acl_hook_tests.interposition.records import OVER_LIMIT


def test_two_forwarding_hooks_each_see_every_call_once(lab, mode):
    watched = lab.watched(mode)
    lab.step(watched.child, "copy", mode)
    assert watched.first.calls, "the first hook saw nothing"
    for thread in {call.thread for call in watched.first.calls + watched.second.calls}:
        first, second = (
            [(call.name, call.values, call.result) for call in each.calls if call.thread == thread]
            for each in (watched.first, watched.second)
        )
        assert first == second


@functools.cache
def run_chain(lab, order):
    """Each of the two refuses a big tensor."""
    plain, tracer = PlainHook(lab.new_folder()), Witness(lab.new_folder(), limit=BIG - 1)
    libraries = [plain.library, tracer.library]
    if order == "tracer-first":
        libraries.reverse()
    preload = preload_value(libraries, os.environ)
    return lab.start(preload, ["allocate", "oversize"], variables=plain.variables), plain, tracer


@pytest.fixture(params=["plain-first", "tracer-first"])
def chain(request, lab):
    child, plain, tracer = run_chain(lab, request.param)
    lab.step(child, "allocate")
    if tracer.is_bypassed:
        raise AssertionError(BYPASS)
    return request.param, child, plain, tracer


@pytest.mark.level("standard")
def test_the_first_hook_wins(lab, chain):
    order, child, plain, tracer = chain
    assert lab.step(child, "oversize").facts["raised"], "neither hook's refusal took effect"
    asked = {
        "plain-first": any(note.size >= BIG for note in plain.notes),
        "tracer-first": any(call.flags & OVER_LIMIT for call in tracer.calls),
    }
    assert asked.pop(order), "the first library was not asked"
    assert not any(asked.values()), "the second library got a call that the first had refused"


@pytest.mark.level("standard")
def test_unlike_hooks_each_see_every_call_once(chain):
    _, _, plain, tracer = chain
    traced = [
        Note(call.name, call.values[0], call.arguments.get("size", 0))
        for call in tracer.calls
        if call.name in ("aclrtMallocAlign32", "aclrtFree") and call.result == 0
    ]
    assert traced, "no allocation was seen"
    assert sorted(note for note in plain.notes if note.size < BIG) == sorted(traced)
