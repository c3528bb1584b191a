"""Errors that are shown as one message, with no traceback."""


class BadInput(Exception):
    """An option or a file of the user's is wrong."""


class Unavailable(Exception):
    """The machine lacks something that is needed."""


class ToolFailed(Unavailable):
    """The compiler or nm is there, and refused its input."""
