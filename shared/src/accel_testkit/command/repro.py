"""The one shell command that reproduces a case."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

from accel_testkit.context import Run
from accel_testkit.node.devices import VISIBLE_CARDS, surrounding_simulator
from accel_testkit.results import CARD_PROBE, WORKER_EXIT, CaseResult
from accel_testkit.suite import Suite


class Reproducer:
    def __init__(self, suite: Suite, run: Run) -> None:
        words = []
        variables = dict.fromkeys([*suite.variables, *VISIBLE_CARDS])
        if settings := [_setting(name) for name in variables if name in os.environ]:
            words += ["env", *settings]
        if simulator := surrounding_simulator():
            launcher, *arguments = simulator.command_prefix(os.environ)
            words += [_installed(launcher), *arguments]
        words += [_installed(suite.name), "--device", run.device, "--level", run.level]
        words += ["--seed", str(run.seed)]
        if run.timeout != suite.timeout:
            words += ["--timeout", f"{run.timeout:g}"]
        for option in suite.options:
            if option.is_given(run):
                value = run.options[option.key]
                words.append(option.flag if value is True else f"{option.flag}={_anchored(value)}")
        if run.strict:
            words.append("--strict")
        self._words = words

    def command(self, case: CaseResult) -> str:
        """Call it while `case.card` is still torch's number for the card."""
        words = [*self._words, "--cards", str(case.card)] if case.card else [*self._words]
        if case.area == WORKER_EXIT:
            # A failure at exit comes from all that the worker ran, not from one case.
            words += ["-k", case.configuration]
        elif case.area != CARD_PROBE:
            words += ["--case", case.id]
        where = f"  # once on each of {case.nodes} nodes, by a launcher" if case.nodes > 1 else ""
        return shlex.join(words) + where


def _setting(name: str) -> str:
    """The variable, with the relative paths in it made absolute."""
    is_search_path = name.endswith("PATH")
    entries = [
        os.path.abspath(entry)
        if (is_search_path or "/" in entry) and os.path.exists(entry)
        else entry
        for entry in os.environ[name].split(":")
    ]
    return f"{name}={':'.join(entries)}"


def _anchored(value: object) -> str:
    """An option such as `kernel.py:function`, with its file made absolute."""
    file, colon, rest = str(value).partition(":")
    is_file = ("." in file or "/" in file) and os.path.isfile(file)
    return os.path.abspath(file) + colon + rest if is_file else str(value)


def _installed(command: str) -> str:
    """Its full path, since the environment that nox made is not on the user's PATH."""
    beside_python = Path(sys.executable).with_name(command)
    return str(beside_python) if beside_python.exists() else command
