"""Exit statuses, and the errors that end a command with one."""

from enum import IntEnum
from pathlib import Path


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
