"""A case whose first parameter is `pe` runs on every PE of its configuration's job."""

import os
import sys

import pytest

from accel_testkit import CannotRun
from rocshmem4py.harness.crew import Crew, JobDied
from rocshmem4py.harness.messages import Order
from rocshmem4py.harness.routes import ROUTES

EFFORT = {"quick": 1, "standard": 1, "full": 10}


class Crews:
    """Keeps one job up, and replaces it after a failure."""

    current = None

    def start(self, configuration):
        route, size = configuration.rsplit("-", 1)
        self.current = Crew(ROUTES[route], int(size))
        return self.current.start()

    def run(self, configuration, order):
        try:
            if self.current is None:
                self.start(configuration)
            self.current.run(order)
        except BaseException:
            self.close()
            raise

    def close(self):
        if self.current:
            self.current.close()
        self.current = None


CREWS = Crews()


def pytest_accel_probe(run):
    # A host job that cannot start fails its cases. A GPU that is not there fails none.
    if run.device != "rocm" or not run.configuration.endswith("-2"):
        return None
    try:
        return CREWS.start(run.configuration)
    except JobDied as error:
        raise CannotRun(f"rocSHMEM does not start on this node: {error}") from None


def pytest_sessionfinish():
    try:
        if CREWS.current:
            CREWS.current.finish()
    finally:
        CREWS.close()


@pytest.fixture
def pe():
    """Stands for the `PE` that each process of the job makes for itself."""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if "pe" not in pyfuncitem.fixturenames:
        return None
    run, seed = pyfuncitem.funcargs["run"], pyfuncitem.funcargs["seed"]
    arguments = dict(pyfuncitem.callspec.params)
    configuration = arguments.pop("configuration")
    module = f"rocshmem4py.cases.{pyfuncitem.path.stem}"
    order = Order(module, pyfuncitem.originalname, arguments, seed, EFFORT[run.level], run.timeout)
    try:
        CREWS.run(configuration, order)
    except JobDied as error:
        # The testkit calls a case a crash when its worker dies.
        print(error, file=sys.stderr, flush=True)
        os._exit(error.status or 1)
    return True
