"""Running a suite's cases under plain pytest. pytest loads this in every project, so beyond its
options it does nothing unless the command line names a suite's cases."""

from __future__ import annotations

from importlib.metadata import entry_points
from pathlib import Path

import pytest

from accel_testkit.context import LEVELS, SUITES_GROUP


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("accel-testkit", "the cases of accelerator validation suites").addoption
    add("--accel-device", default="auto", metavar="NAME", help="as the suite's --device")
    add("--accel-level", default="standard", choices=LEVELS, help="as the suite's --level")
    add("--accel-configuration", metavar="NAME", help="the one that this process has (the first)")
    add("--accel-options", default="", metavar="TEXT", help="such as '--cards 3 --seed 7'")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before a conftest imports torch, which reads a configuration's variables only then."""
    names = _suites_named_by(early_config)
    if len(names) > 1:
        raise pytest.UsageError(f"run one suite at a time, and not {' and '.join(names)}")
    if names:
        from accel_testkit.workers.plain import PlainRun

        early_config.pluginmanager.register(PlainRun(names[0], early_config))


def _suites_named_by(config: pytest.Config) -> list[str]:
    """By a path or a module in or below their `cases`."""
    here = config.invocation_params.dir
    words = getattr(config.known_args_namespace, "file_or_dir", None) or ["."]
    dotted = [f".{'.'.join(Path(here, word.partition('::')[0]).parts)}." for word in words]
    if not any(".cases." in each for each in dotted):
        return []
    return sorted(
        entry.name
        for entry in entry_points(group=SUITES_GROUP)
        if any(f".{entry.module.partition('.')[0]}.cases." in each for each in dotted)
    )
