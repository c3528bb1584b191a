"""What the library that `--hook` names answers. The rules are in the `queries` package."""

import os

import pytest

from accel_testkit import unsupported
from acl_hook_tests.harness.child import QUERIES
from acl_hook_tests.interposition.preload import preload_value
from acl_hook_tests.queries.memory import ALLOCATORS, BLOCK


@pytest.fixture(scope="module")
def check(launcher, hook):
    """Each rule gets a process, so that what one leaves behind does not fail the next."""

    def run_rule(name):
        child = launcher.start(preload_value([hook], os.environ), [name], program=QUERIES)
        if problem := child.problem_in("start") or child.problem_in(name):
            without_hook(launcher, name)
            raise AssertionError(problem)
        return child.steps[name].facts

    return run_rule


def without_hook(launcher, name):
    child = launcher.start(os.environ.get("LD_PRELOAD"), [name], program=QUERIES)
    if problem := child.problem_in("start"):
        raise AssertionError(f"ACL does not start, even with no hook: {problem}")
    if problem := child.problem_in(name):
        unsupported(f"with no hook too: {problem}")
    return child.steps[name].facts


@pytest.fixture(scope="module")
def figures(launcher, check):
    return check("describe"), without_hook(launcher, "describe")


def test_free_is_at_most_total(check):
    check("within_total")


@pytest.mark.parametrize("function", ALLOCATORS)
def test_free_memory_follows_an_allocation(check, function):
    check(function)


def test_pinned_memory_is_not_charged_to_the_card(check):
    check("aclrtMallocHost")


def test_free_memory_does_not_drift(check):
    check("drift")


@pytest.mark.parametrize("place", ["below", "at", "beyond"])
def test_figures_hold_near_the_limit(check, figures, place):
    hooked, real = figures
    limit = hooked["total memory"]["aclrtGetMemInfo"]
    if limit >= real["total memory"]["aclrtGetMemInfo"]:
        unsupported("the hook reports no limit below the card's memory")
    if limit + 2 * BLOCK > real["free memory"]["aclrtGetMemInfo"]:
        unsupported("the card has too little free memory to pass the hook's limit")
    check(place)


def test_figures_agree_between_functions(figures, exported, record):
    """A function that the hook leaves alone is shown in the table, and not judged."""
    hooked, real = figures
    record(
        answers=[
            [name, function, value, hooked[name].get(function)]
            for name, values in real.items()
            for function, value in values.items()
        ]
    )
    for name, values in hooked.items():
        answered = {function: value for function, value in values.items() if function in exported}
        if len(set(real[name].values())) == 1:
            assert len(set(answered.values())) <= 1, f"it gives two figures for {name}: {answered}"
        lost = sorted(real[name].keys() - values.keys())
        assert not lost, f"{', '.join(lost)} no longer gives the {name}"


def test_count_agrees_with_ids(check):
    check("count")


def test_current_card_is_the_chosen_one(check):
    check("current_card")


def test_an_address_is_on_its_card(check):
    check("address")


def test_complete_means_done(check):
    check("completion")


def test_memory_sleeps_and_wakes(check):
    check("sleep")
