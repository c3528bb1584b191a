"""A command that cannot start must not leave an earlier verdict to be taken for its own."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from accel_testkit.command.placement import folder_of_rank
from accel_testkit.errors import CommandError
from accel_testkit.node.launchers import find_launch
from accel_testkit.qualify.rendezvous import require_no_job
from accel_testkit.reports import folder
from accel_testkit.results import RESULTS_FILE


class Parser(argparse.ArgumentParser):
    """Keeps its complaint for the report."""

    def error(self, message: str) -> NoReturn:
        try:
            super().error(message)
        except SystemExit:
            raise BadCommandLine(message) from None


class BadCommandLine(Exception):
    """The parser has printed it already."""


def refuse(
    name: str,
    error: str,
    out: Path,
    may_replace: Callable[[dict[str, Any]], bool],
    baseline: Path | None,
) -> None:
    """Replace the report in `out`, unless it is another command's or a run is writing there."""
    with contextlib.suppress(CommandError), folder.locked(out):
        require_no_job(out)
        kept = folder.take_over(out, may_replace, baseline)
        folder.write_refusal(name, error, out, kept)


def refuse_command_line(
    name: str,
    error: BadCommandLine,
    words: Sequence[str],
    default_out: Path,
    is_suite: bool = False,
) -> None:
    """Of a command line that cannot be parsed, only the folders are read."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--out", type=Path, nargs="?")
    parser.add_argument("--baseline", type=Path, nargs="?")
    given = parser.parse_known_args(words)[0]
    out = given.out or default_out
    if is_suite:
        with contextlib.suppress(CommandError):
            out = folder_of_rank(out, find_launch(os.environ))
    may_replace = folder.is_of_suite(name) if is_suite else folder.is_merged_report
    if (out / RESULTS_FILE).exists():
        refuse(name, str(error), out, may_replace, given.baseline)
