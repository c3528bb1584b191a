"""Exit statuses, and the errors that end a command with one."""

from enum import IntEnum


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    CANNOT_RUN = 3


class CommandError(Exception):
    """Shown to the user as one message, with no traceback."""

    status: Exit


class UsageError(CommandError):
    """The options or an input file are wrong."""

    status = Exit.USAGE


class CannotRun(CommandError):
    """The machine lacks something that the run needs."""

    status = Exit.CANNOT_RUN


class NoSuchCard(CannotRun):
    """Not a fault of a card, so the other cards do not go on without it."""
