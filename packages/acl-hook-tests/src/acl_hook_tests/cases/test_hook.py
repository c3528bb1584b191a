"""The library that `--hook` names."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from accel_testkit import unsupported
from acl_hook_tests.harness.expectations import EXPECTATIONS, LOOKED_UP
from acl_hook_tests.harness.forwarding import forwarding_faults
from acl_hook_tests.harness.lab import require_out_of_memory
from acl_hook_tests.harness.plan import BIG, LEVELS, SPAWNING_MODES, TOUR
from acl_hook_tests.harness.user_hook import hooked_names, mangled_names
from acl_hook_tests.harness.witness import BYPASS, Census
from acl_hook_tests.interposition.interposer import defined_by_runtime
from acl_hook_tests.interposition.preload import preload_value, preloadable
from acl_hook_tests.sizes import format_size


@pytest.fixture(scope="session")
def hook(run, lab):
    return preloadable(Path(run.options["hook"]), lab.new_folder())


@pytest.fixture(scope="session")
def exported(hook):
    return hooked_names(hook)


@pytest.fixture(scope="session")
def alone(lab, hook, exported):
    """No witness follows the hook here: it would give RTLD_NEXT something to find."""

    @functools.cache
    def start(mode):
        census = Census(lab.new_folder(), exported)
        preload = preload_value([census.library, hook], os.environ)
        return lab.start(preload, lab.tour(mode), mode, census.variables), census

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


@pytest.mark.parametrize("name", ["start", *TOUR])
def test_leaves_results_unchanged(lab, alone, mode, name):
    lab.step(alone(mode)[0], name, mode)


def test_lets_the_process_exit_cleanly(alone, mode):
    problem = alone(mode)[0].problem_at_exit()
    assert not problem, problem


@pytest.mark.level("standard")
@pytest.mark.parametrize("mode", SPAWNING_MODES)
def test_works_in_a_spawned_worker(lab, alone, mode):
    lab.step(alone(mode)[0], "spawn", mode)


def test_the_stack_calls_it(run, lab, alone, exported, record):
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
    if missed and lab.watched("plain").first.is_bypassed:
        raise AssertionError(f"it gets no {', '.join(missed)}: {BYPASS}")
    assert ever, f"the stack called none of its functions: {', '.join(sorted(exported))}"


def test_coexists_with_hooks_before_and_after_it(lab, hook, exported, mode):
    watched = lab.watched(mode, between=hook)
    faults = forwarding_faults(watched.first.calls, watched.second.calls, exported)
    assert not faults, "; ".join(faults)
    for name in sorted(TOUR, key="graph".__eq__):
        lab.step(watched.child, name, mode)


def test_passes_out_of_memory_on(lab, hook, mode):
    watched = lab.watched(mode, between=hook)
    step = lab.step(watched.child, "exhaust", mode)
    if watched.first.is_bypassed:
        unsupported(f"no allocation can be refused, since {BYPASS}")
    require_out_of_memory(step, mode)


@pytest.mark.level("full")
def test_keeps_cards_apart(lab, hook):
    """It opens a second card, which the lower levels never do."""
    child = lab.start(preload_value([hook], os.environ), ["neighbour"])
    drops = lab.step(child, "neighbour").facts["drops"]
    if not drops:
        unsupported("it needs two cards")
    assert min(drops) < BIG / 2, f"a tensor on one card took {format_size(min(drops))} of another"
