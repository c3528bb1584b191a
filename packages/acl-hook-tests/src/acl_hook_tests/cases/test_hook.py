"""The library that `--hook` names."""

import functools
import os
import subprocess

import pytest

from accel_testkit import unsupported
from acl_hook_tests.harness.expectations import EXPECTATIONS, LOOKED_UP
from acl_hook_tests.harness.forwarding import forwarding_faults
from acl_hook_tests.harness.hooks import BYPASS, CallLog
from acl_hook_tests.harness.launcher import require_out_of_memory
from acl_hook_tests.harness.plan import (
    BIG,
    COMMON_STEPS,
    LEVELS,
    SPAWNING_MODES,
    STEPS_WITH_GRAPH_LAST,
)
from acl_hook_tests.harness.user_hook import mangled_names
from acl_hook_tests.interposition.interposer import defined_by_runtime
from acl_hook_tests.interposition.preload import preload_value
from acl_hook_tests.sizes import format_size


@pytest.fixture(scope="session")
def alone(launcher, hook, exported):
    """No tracer follows the hook here: it would give RTLD_NEXT something to find."""

    @functools.cache
    def start(mode):
        call_log = CallLog(launcher.new_folder(), exported)
        preload = preload_value([call_log.library, hook], os.environ)
        return launcher.start(preload, launcher.steps_of(mode), mode, call_log.variables), call_log

    return start


@pytest.mark.parametrize("library_path", ["inherited", "cleared"])
def test_loads_into_a_trivial_program(hook, library_path):
    """Every child inherits the preload, even one that is started with a clean library path."""
    environment = {**os.environ, "LD_PRELOAD": str(hook)}
    if library_path == "cleared":
        environment.pop("LD_LIBRARY_PATH", None)
    shell = subprocess.run(["/bin/sh", "-c", "echo ok"], env=environment, capture_output=True)
    errors = shell.stderr.decode(errors="replace")
    assert shell.returncode == 0, f"sh ends with status {shell.returncode}: {errors}"
    assert "cannot be preloaded" not in errors, errors
    assert shell.stdout == b"ok\n", f"it writes into every program's output: {shell.stdout!r}"


def test_exports_acl_names(hook, exported):
    mangled = ", ".join(sorted(mangled_names(hook) - exported))
    assert not mangled, f'these have C++ names, and replace nothing: {mangled}. Use extern "C"'
    assert exported, "it exports no ACL function: check the names and their visibility"


@pytest.mark.parametrize("name", ["start", *COMMON_STEPS])
def test_leaves_results_unchanged(launcher, alone, mode, name):
    launcher.step(alone(mode)[0], name, mode)


def test_lets_the_process_exit_cleanly(alone, mode):
    problem = alone(mode)[0].problem_at_exit()
    assert not problem, problem


@pytest.mark.level("standard")
@pytest.mark.parametrize("mode", SPAWNING_MODES)
def test_works_in_a_spawned_worker(launcher, alone, mode):
    launcher.step(alone(mode)[0], "spawn", mode)


def test_the_stack_calls_it(run, launcher, alone, exported, record):
    called = {mode: alone(mode)[1].called for mode, level in LEVELS.items() if run.reaches(level)}
    ever = set().union(*called.values())
    defined = defined_by_runtime(exported) or set()

    def describe(name):
        if name in ever:
            return "called: " + ", ".join(mode for mode in called if name in called[mode])
        return "never called" + ("" if name in defined else ", and not in libascendcl.so")

    record(use={name: describe(name) for name in exported})
    due = {name for each in EXPECTATIONS for name, way in each.routes.items() if way == LOOKED_UP}
    missed = sorted(due & exported - ever)
    if missed and launcher.watched("plain").first.is_bypassed:
        record(bypassed=True)
        raise AssertionError(f"it gets no {', '.join(missed)}: {BYPASS}")
    assert ever, f"the stack called none of its functions: {', '.join(sorted(exported))}"


def test_coexists_with_hooks_before_and_after_it(launcher, hook, exported, mode):
    watched = launcher.watched(mode, between=hook)
    faults = forwarding_faults(watched.first.calls, watched.second.calls, exported)
    assert not faults, "; ".join(faults)
    for name in STEPS_WITH_GRAPH_LAST:
        launcher.step(watched.child, name, mode)


def test_passes_out_of_memory_on(launcher, hook, mode):
    watched = launcher.watched(mode, between=hook)
    step = launcher.step(watched.child, "exhaust", mode)
    watched.require_lookups()
    require_out_of_memory(step, mode)


@pytest.mark.level("full")
def test_keeps_cards_apart(launcher, hook):
    """It opens a second card, which the lower levels never do."""
    child = launcher.start(preload_value([hook], os.environ), ["neighbour"])
    drops = launcher.step(child, "neighbour").facts["drops"]
    if not drops:
        unsupported("it needs two cards")
    assert min(drops) < BIG / 2, f"a tensor on one card took {format_size(min(drops))} of another"
