"""From pytest's items and errors to cases and verdicts."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from accel_testkit.context import LEVELS
from accel_testkit.outcomes import CaseEnded, Fallback
from accel_testkit.results import Verdict
from accel_testkit.suite import Configuration


def parametrize(metafunc: pytest.Metafunc, configurations: Sequence[Configuration]) -> None:
    if not configurations:
        return
    mark = metafunc.definition.get_closest_marker("configurations")
    wanted = [
        pytest.param(each.name, marks=pytest.mark.level(each.level))
        for each in configurations
        if (each.name in mark.args if mark else not each.opt_in)
    ]
    metafunc.parametrize("configuration", wanted, indirect=True)


def configuration_of(item: pytest.Item) -> str | None:
    """None too if the case names only configurations that this run does not have."""
    name = item.callspec.params.get("configuration") if hasattr(item, "callspec") else None
    return name if isinstance(name, str) else None


def level_of(item: pytest.Item) -> str:
    levels: list[str] = [mark.args[0] for mark in item.iter_markers("level")]
    return max(levels, key=LEVELS.index, default=LEVELS[0])


def outcome_of(error: BaseException, report: pytest.TestReport) -> tuple[Verdict, str, str]:
    """The verdict, its reason and the log."""
    if isinstance(error, CaseEnded):
        return error.verdict, str(error), error.log
    if isinstance(error, Fallback):
        return Verdict.FALLBACK, str(error), ""
    if isinstance(error, pytest.skip.Exception):
        return Verdict.UNSUPPORTED, str(error), ""
    kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
    return Verdict.FAIL, f"{kind}{error}".strip(), report.longreprtext
