"""Exit statuses, and the errors that end a command with one."""

import signal
import sys
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

from accel_testkit.text import printable


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    CANNOT_RUN = 3
    RELEASE_DEFECT = 4


class CommandError(Exception):
    """Shown to the user as one message, with no traceback."""

    status: Exit


class UsageError(CommandError):
    """The options or an input file are wrong."""

    status = Exit.USAGE


class FolderInUse(UsageError):
    def __init__(self, out: Path, why: str = "") -> None:
        super().__init__(f"{why or f'another run is writing to {out}'}; choose another --out")


class CannotRun(CommandError):
    """The machine lacks something that the run needs."""

    status = Exit.CANNOT_RUN


class NoSuchCard(CannotRun):
    """Not a fault of a card, so the other cards do not go on without it."""


def status_of_tool(work: Callable[[], int]) -> int:
    """Run a subcommand of `accel-testkit`, and turn what ends it into a message and a status."""
    try:
        return int(work())
    except CommandError as error:
        print(f"accel-testkit: {printable(str(error))}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
