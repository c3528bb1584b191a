"""The installed suites: each names its `Suite` in the entry-point group `accel_testkit.suites`."""

from __future__ import annotations

from importlib.metadata import entry_points

from accel_testkit.context import SUITES_GROUP
from accel_testkit.errors import CannotRun, UsageError
from accel_testkit.suite import Suite


def installed_suites() -> list[str]:
    return sorted(entry_points(group=SUITES_GROUP).names)


def load_suite(name: str) -> Suite:
    if name not in installed_suites():
        there_are = ", ".join(installed_suites()) or "none"
        raise UsageError(f"no suite named {name!r} is installed; there are: {there_are}")
    try:
        suite: Suite = entry_points(group=SUITES_GROUP)[name].load()
    except Exception as error:
        raise CannotRun(f"{name} is installed, but cannot be loaded: {error!r}") from None
    if suite.name != name:
        raise CannotRun(f"the entry point {name} must be named {suite.name}, like its suite")
    return suite
