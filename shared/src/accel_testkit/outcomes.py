"""What a case can say besides passing and failing."""

from typing import NoReturn

import pytest

from accel_testkit.results import Verdict

_retirement: list[bool] = []


class Fallback(pytest.skip.Exception):  # type: ignore[name-defined, misc]
    """A skip: a case's handlers and Hypothesis let it through, and pytest formats no traceback."""


class CaseEnded(Exception):
    """The verdict of a case that ran in other processes."""

    def __init__(self, verdict: Verdict, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.verdict = verdict
        self.log = log


def fallback(reason: str) -> NoReturn:
    """The answer was checked and right, but it did not come by the path under test."""
    raise Fallback(reason)


def unsupported(reason: str) -> NoReturn:
    """This stack or chip does not offer what the case needs."""
    pytest.skip(reason)


def retire_worker() -> None:
    """Give the next case a new process, because this one's device state is spoilt."""
    _retirement.append(True)


def worker_is_retired() -> bool:
    return bool(_retirement)
