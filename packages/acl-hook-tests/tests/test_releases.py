"""Which releases the suite expects to go past a preload, and the names of release 0.1.0."""

import pytest

from accel_testkit import read_defects
from acl_hook_tests.suite import KNOWN_DEFECTS, optional_areas

# From FunctionLoader.cpp at each release's tag.
BYPASSING = "2.6.0 2.7.1.post4 2.7.1.post6 2.8.0.post5 2.9.0 2.9.0.post4 2.10.0 2.10.0.post2"
HOOKABLE = "2.7.1.post8 2.9.0.post6 2.10.0.post4 2.11.0 2.12.0 2.13.0"


@pytest.mark.parametrize("release", [*BYPASSING.split(), *HOOKABLE.split()])
def test_the_defect_is_confined_to_its_releases(release):
    environment = {"device": "npu", "versions": {"torch_npu": release}}
    is_bypassing = release in BYPASSING.split()
    assert bool(read_defects(KNOWN_DEFECTS, environment)) == is_bypassing
    assert bool(optional_areas(environment)) == is_bypassing


def test_old_names_still_import():
    from acl_hook_tests.lab import Lab
    from acl_hook_tests.plan import TOUR
    from acl_hook_tests.witness import Census, Witness

    from acl_hook_tests.harness import hooks, launcher, plan

    assert (Lab, Lab.tour) == (launcher.Launcher, launcher.Launcher.steps_of)
    assert (Witness, Census, TOUR) == (hooks.Tracer, hooks.CallLog, plan.COMMON_STEPS)
