"""What a case receives on each rank."""

from __future__ import annotations

from multiprocessing.connection import Connection
from typing import Any

from accel_testkit.context import current_run
from accel_testkit.ranks.messages import Facts, Gather


class Rank:
    """One for the life of each process. A suite's subclass joins its library's job in `set_up`.

    `gather` and `barrier` go through the worker, so no verdict rests on the library under test.
    """

    unsupported_errors: tuple[type[Exception], ...] = ()
    """A case that raises one of these is `unsupported`."""

    def __init__(self, channel: Connection, rank: int, size: int, local_size: int) -> None:
        self.rank = rank
        self.size = size
        self.local_size = local_size
        self.node, self.local_rank = divmod(rank, local_size)
        self.run = current_run()
        self.seed = self.run.seed
        """During a case it is that case's, and the same on every rank."""
        self._channel = channel

    def set_up(self) -> Any:
        """`Ranks.start` returns what this returns on each rank."""

    def tear_down(self) -> None:
        pass

    def before_case(self) -> None:
        pass

    def after_case(self) -> None:
        """Not called after a failure or `unsupported`, when other ranks may never get here."""

    def gather(self, value: Any, to_all: bool = True) -> list[Any]:
        """Every rank's value. Without `to_all`, ranks other than 0 get an empty list."""
        self._channel.send(Gather(value, to_all))
        return list(self._channel.recv())

    def barrier(self) -> None:
        """It completes none of the library's operations."""
        self.gather(None)

    def record(self, **facts: Any) -> None:
        """Keep JSON values under the case's `facts` on this rank's node, even if it then fails."""
        self._channel.send(Facts(facts))
