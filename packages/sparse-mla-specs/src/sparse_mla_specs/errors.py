"""The errors that this package raises."""


class ArgumentError(ValueError):
    """An argument breaks one of the operator's rules."""

    def __init__(self, argument: str, rule: str) -> None:
        super().__init__(argument, rule)
        self.argument = argument
        self.rule = rule

    def __str__(self) -> str:
        return f"{self.argument}: {self.rule}"


class DtypeError(ArgumentError):
    """A tensor has the wrong dtype."""


class ScheduleError(ValueError):
    """A metadata tensor does not cover the work exactly once."""


class CaseFileError(ValueError):
    """A case file cannot be read. The message has one line for each problem."""


class MemoryLimitError(ValueError):
    """A case needs more memory than it may use."""


def require(holds: object, argument: str, rule: str) -> None:
    if not holds:
        raise ArgumentError(argument, rule)
