"""Two libraries that define the same symbols."""

import functools
import os

import pytest

from acl_hook_tests.harness.hooks import Note, PlainHook, Tracer
from acl_hook_tests.harness.plan import BIG
from acl_hook_tests.interposition.preload import preload_value
from acl_hook_tests.interposition.records import OVER_LIMIT


def test_two_forwarding_hooks_each_see_every_call_once(launcher, mode):
    watched = launcher.watched(mode)
    launcher.step(watched.child, "copy", mode)
    assert watched.first.calls, "the first hook saw nothing"
    for thread in {call.thread for call in watched.first.calls + watched.second.calls}:
        first, second = (
            [(call.name, call.values, call.result) for call in each.calls if call.thread == thread]
            for each in (watched.first, watched.second)
        )
        assert first == second


@functools.cache
def run_chain(launcher, order):
    """Each of the two refuses a big tensor."""
    plain, tracer = PlainHook(launcher.new_folder()), Tracer(launcher.new_folder(), limit=BIG - 1)
    libraries = [plain.library, tracer.library]
    if order == "tracer-first":
        libraries.reverse()
    preload = preload_value(libraries, os.environ)
    return (
        launcher.start(preload, ["allocate", "oversize"], variables=plain.variables),
        plain,
        tracer,
    )


@pytest.fixture(params=["plain-first", "tracer-first"])
def chain(request, launcher):
    child, plain, tracer = run_chain(launcher, request.param)
    plain.require_global_scope()
    launcher.step(child, "allocate")
    tracer.require_lookups()
    return request.param, child, plain, tracer


@pytest.mark.level("standard")
def test_the_first_hook_wins(launcher, chain):
    order, child, plain, tracer = chain
    assert launcher.step(child, "oversize").facts["raised"], "neither hook's refusal took effect"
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
