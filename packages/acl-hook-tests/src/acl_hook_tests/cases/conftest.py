import shutil
from pathlib import Path

import pytest

from accel_testkit import current_run
from acl_hook_tests.harness.launcher import Launcher
from acl_hook_tests.harness.plan import LEVELS
from acl_hook_tests.harness.user_hook import hooked_names
from acl_hook_tests.interposition.preload import make_preload_folder, preloadable


def pytest_ignore_collect(collection_path):
    """`--hook` swaps the cases that judge the stack for those that judge the user's library."""
    if collection_path.name.startswith("test_"):
        return collection_path.name.startswith("test_hook") != bool(current_run().options["hook"])
    return None


@pytest.fixture(scope="session")
def launcher(run):
    folder = make_preload_folder("acl-hook-tests-")
    yield Launcher(run, folder)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(
    params=[pytest.param(mode, marks=pytest.mark.level(level)) for mode, level in LEVELS.items()]
)
def mode(request):
    return request.param


@pytest.fixture(scope="session")
def hook(run, launcher):
    return preloadable(Path(run.options["hook"]), launcher.new_folder())


@pytest.fixture(scope="session")
def exported(hook):
    return hooked_names(hook)
