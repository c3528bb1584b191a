import pytest
import torch

from accel_testkit import CannotRun
from card_health_tests.card import Card
from card_health_tests.plan import plan_for
from card_health_tests.sensors import Sensors


def pytest_accel_probe(run):
    if run.device != "rocm":
        return None
    if not torch.version.hip:
        raise CannotRun(f"torch {torch.__version__} is not built for ROCm")
    cards = torch.cuda.device_count()
    if not cards:
        raise CannotRun("no working rocm device: torch finds no card")
    if run.card >= cards:
        return {"cards": cards}
    torch.cuda.set_device(run.card)
    return {"cards": cards, "chip": torch.cuda.get_device_name(run.card)}


@pytest.fixture(scope="session")
def card(device):
    return Card(device)


@pytest.fixture(scope="session")
def plan(run):
    return plan_for(run)


@pytest.fixture(scope="session")
def sensors(run):
    return Sensors(run)


@pytest.fixture
def allow_time(request, run):
    """Adds seconds to the case's time limit."""
    return lambda seconds: request.config.hook.pytest_accel_allow_time(
        seconds=seconds + run.timeout
    )
