"""The forms that LD_PRELOAD takes, with a hook of the usual simple kind."""

import os
from pathlib import Path

import pytest

from acl_hook_tests.harness.plan import LATE_LIBRARY
from acl_hook_tests.harness.witness import BYPASS, PlainHook, Witness
from acl_hook_tests.interposition.preload import preload_value, preloads_of
from acl_hook_tests.interposition.toolchain import compile_library


@pytest.fixture
def hook(lab):
    return PlainHook(lab.new_folder())


@pytest.fixture(scope="module")
def unrelated(lab):
    """It defines no ACL symbol, like jemalloc."""
    source = '#include "interposer.h"\nEXPORT int unrelated(void) { return 0; }'
    return compile_library(lab.new_folder() / "libunrelated.so", source)


def run_hooked(lab, hook, preload):
    """Checks that the hook saw all that torch reserved."""
    child = lab.start(preload, ["allocate"], variables=hook.variables)
    names = {note.name for note in hook.notes}
    assert "unresolved" not in names, (
        "dlsym(RTLD_NEXT) finds no CANN: it is not in the global scope"
    )
    moments = lab.step(child, "allocate").facts["moments"]
    assert names, "the hook was never called"
    assert "aclrtMallocAlign32" in names, f"the hook saw frees and no allocation: {BYPASS}"
    reserved = max(moment["reserved"] for moment in moments) - moments[0]["reserved"]
    seen = sum(note.size for note in hook.notes)
    assert seen >= reserved > 0, f"torch reserved {reserved} bytes, and the hook saw {seen}"
    return child


def mapped_files(child):
    return {Path(path).resolve() for path in child.steps["start"].facts["mapped"]}


def test_hook_that_forwards_with_rtld_next(lab, hook):
    run_hooked(lab, hook, preload_value([hook.library], os.environ))


@pytest.mark.level("standard")
def test_spaces_separate_and_own_preloads_are_kept(lab, hook, unrelated):
    own = {"LD_PRELOAD": preload_value([unrelated], os.environ)}
    child = run_hooked(lab, hook, preload_value([hook.library], own, separator=" "))
    wanted = {Path(entry).resolve() for entry in preloads_of(own) if Path(entry).is_file()}
    assert wanted <= mapped_files(child)


@pytest.mark.level("standard")
def test_missing_library_and_empty_entries_are_passed_over(lab, hook, unrelated):
    missing = lab.new_folder() / "libmissing.so"
    rest = preload_value([unrelated, hook.library], os.environ)
    child = run_hooked(lab, hook, f":{missing}::{rest}:")
    assert str(missing) in child.output, "the loader did not warn of the missing library"


@pytest.mark.level("standard")
def test_preload_with_no_acl_symbol_leaves_the_runtime_in_place(lab, unrelated):
    child = lab.start(preload_value([unrelated], os.environ), ["allocate", "copy"])
    lab.step(child, "allocate")
    lab.step(child, "copy")
    assert unrelated.resolve() in mapped_files(child)


@pytest.mark.level("standard")
@pytest.mark.parametrize("preload", [None, ""], ids=["unset", "empty"])
def test_without_preload_lookups_keep_to_the_runtime(lab, preload):
    """A library that is merely loaded into the global scope gets the linked calls only."""
    witness = Witness(lab.new_folder())
    child = lab.start(preload, ["allocate"], variables={LATE_LIBRARY: str(witness.library)})
    lab.step(child, "allocate")
    names = {call.name for call in witness.calls}
    assert "aclrtFree" in names, "the library is not in the global scope"
    assert "aclrtMallocAlign32" not in names, "a lookup left libascendcl.so with no preload set"
