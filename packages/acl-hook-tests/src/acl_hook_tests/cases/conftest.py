import shutil

import pytest

from accel_testkit import current_run
from acl_hook_tests.harness.lab import Lab
from acl_hook_tests.harness.plan import LEVELS
from acl_hook_tests.interposition.preload import make_preload_folder


def pytest_ignore_collect(collection_path):
    """`--hook` swaps the cases that judge the stack for those that judge the user's library."""
    if collection_path.name.startswith("test_"):
        return (collection_path.name == "test_hook.py") != bool(current_run().options["hook"])
    return None


@pytest.fixture(scope="session")
def lab(run):
    folder = make_preload_folder("acl-hook-tests-")
    yield Lab(run, folder)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(
    params=[pytest.param(mode, marks=pytest.mark.level(level)) for mode, level in LEVELS.items()]
)
def mode(request):
    return request.param
