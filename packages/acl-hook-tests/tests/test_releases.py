"""Which releases the suite expects to go past a preload."""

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
    assert ("memory" in optional_areas(environment)) == is_bypassing
