"""The forms that LD_PRELOAD takes, with a hook of the usual simple kind."""

import os
from pathlib import Path

import pytest

from acl_hook_tests.harness.hooks import PlainHook, Tracer
from acl_hook_tests.harness.plan import LATE_LIBRARY
from acl_hook_tests.interposition.preload import preload_value, preloads_of
from acl_hook_tests.interposition.toolchain import compile_library


@pytest.fixture
def hook(launcher):
    return PlainHook(launcher.new_folder())


@pytest.fixture(scope="module")
def unrelated(launcher):
    """It defines no ACL symbol, like jemalloc."""
    source = '#include "interposer.h"\nEXPORT int unrelated(void) { return 0; }'
    return compile_library(launcher.new_folder() / "libunrelated.so", source)


def run_hooked(launcher, hook, preload):
    """Checks that the hook saw all that torch reserved."""
    child = launcher.start(preload, ["allocate"], variables=hook.variables)
    hook.require_global_scope()
    names = {note.name for note in hook.notes}
    moments = launcher.step(child, "allocate").facts["moments"]
    assert names, "the hook was never called"
    if "aclrtMallocAlign32" not in names:
        launcher.watched("plain").require_lookups()
        raise AssertionError("the hook saw frees and no allocation")
    reserved = max(moment["reserved"] for moment in moments) - moments[0]["reserved"]
    seen = sum(note.size for note in hook.notes)
    assert seen >= reserved > 0, f"torch reserved {reserved} bytes, and the hook saw {seen}"
    return child


def mapped_files(child):
    return {Path(path).resolve() for path in child.steps["start"].facts["mapped"]}


def test_hook_that_forwards_with_rtld_next(launcher, hook):
    run_hooked(launcher, hook, preload_value([hook.library], os.environ))


@pytest.mark.level("standard")
def test_spaces_separate_and_own_preloads_are_kept(launcher, hook, unrelated):
    own = {"LD_PRELOAD": preload_value([unrelated], os.environ)}
    child = run_hooked(launcher, hook, preload_value([hook.library], own, separator=" "))
    wanted = {Path(entry).resolve() for entry in preloads_of(own) if Path(entry).is_file()}
    assert wanted <= mapped_files(child)


@pytest.mark.level("standard")
def test_missing_library_and_empty_entries_are_passed_over(launcher, hook, unrelated):
    missing = launcher.new_folder() / "libmissing.so"
    rest = preload_value([unrelated, hook.library], os.environ)
    child = run_hooked(launcher, hook, f":{missing}::{rest}:")
    assert str(missing) in child.output, "the loader did not warn of the missing library"


@pytest.mark.level("standard")
def test_preload_with_no_acl_symbol_leaves_the_runtime_in_place(launcher, unrelated):
    child = launcher.start(preload_value([unrelated], os.environ), ["allocate", "copy"])
    launcher.step(child, "allocate")
    launcher.step(child, "copy")
    assert unrelated.resolve() in mapped_files(child)


@pytest.mark.level("standard")
@pytest.mark.parametrize("preload", [None, ""], ids=["unset", "empty"])
def test_without_preload_lookups_keep_to_the_runtime(launcher, preload):
    """A library that is merely loaded into the global scope gets the linked calls only."""
    tracer = Tracer(launcher.new_folder())
    child = launcher.start(preload, ["allocate"], variables={LATE_LIBRARY: str(tracer.library)})
    launcher.step(child, "allocate")
    names = {call.name for call in tracer.calls}
    assert "aclrtFree" in names, "the library is not in the global scope"
    assert "aclrtMallocAlign32" not in names, "a lookup left libascendcl.so with no preload set"
