"""The pytest plugin that cases see: marks, fixtures and the probe hook."""

from __future__ import annotations

import hashlib
import random
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from accel_testkit.context import Run, current_run

FACTS = pytest.StashKey[dict[str, Any]]()
MARKS = (
    "level(name): the lowest level at which the case runs; quick if unmarked",
    "configurations(*names): run the case in these configurations only",
)


class Hooks:
    @pytest.hookspec
    def pytest_accel_probe(self, run: Run) -> dict[str, Any] | None:
        """Raise `CannotRun`, or return facts for the report's environment."""

    @pytest.hookspec
    def pytest_accel_allow_time(self, seconds: float) -> None:
        """A plugin that keeps the time itself calls this to put off the worker's own limit."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)


def pytest_configure(config: pytest.Config) -> None:
    for mark in MARKS:
        config.addinivalue_line("markers", mark)


def case_id(item: pytest.Item) -> str:
    """The same wherever pytest's root folder is."""
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}"


def artefact_folder(run: Run, case: str) -> Path:
    readable = re.sub(r"[^A-Za-z0-9]+", "-", case)[:80].strip("-")
    digest = hashlib.sha256(f"{case}@{run.card}".encode()).hexdigest()[:8]
    return Path(run.out, "artefacts", f"{readable}-{digest}")


@pytest.fixture(scope="session")
def run() -> Run:
    return current_run()


@pytest.fixture(scope="session")
def device(run: Run) -> Any:
    """The `torch.device` under test."""
    import torch

    return torch.device("cpu") if run.device == "cpu" else torch.device(run.device_type, run.card)


@pytest.fixture(autouse=True)
def configuration(run: Run) -> str:
    """Autouse, so that every case can be parametrized by it."""
    return run.configuration


@pytest.fixture(autouse=True)
def seed(request: pytest.FixtureRequest, run: Run) -> int:
    """Depends on `--seed` and the case, never on order. Seeds `random` and torch's CPU."""
    digest = hashlib.sha256(f"{run.seed}:{case_id(request.node)}".encode()).digest()
    value = int.from_bytes(digest[:4], "little")
    random.seed(value)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(value)
    return value


@pytest.fixture
def record(request: pytest.FixtureRequest) -> Callable[..., None]:
    """`record(name=value)` keeps JSON values under the case's `facts`."""
    return request.node.stash.setdefault(FACTS, {}).update  # type: ignore[no-any-return]


@pytest.fixture
def artefacts(request: pytest.FixtureRequest, run: Run) -> Path:
    """An empty folder under `--out`, for files that explain a failure."""
    folder = artefact_folder(run, case_id(request.node))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
