"""What a worker and its ranks say to each other, and where."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from accel_testkit.ranks.wire import plain_data
from accel_testkit.results import Verdict


@dataclass(frozen=True)
class SetUp:
    rank_class: str
    run: str
    """As JSON."""
    size: int
    ranks_per_node: int


@dataclass(frozen=True)
class Call:
    module: str
    path: str
    function: str
    arguments: bytes
    """Pickled apart, since they may need the module to be imported first."""
    seed: int


class TearDown:
    pass


@dataclass(frozen=True)
class Facts:
    values: dict[str, Any]


@plain_data
@dataclass(frozen=True)
class Gather:
    value: Any
    to_all: bool
    """Or else to rank 0 alone."""


@plain_data
@dataclass(frozen=True)
class Outcome:
    """How a request ended on one rank."""

    verdict: Verdict
    value: Any = None
    reason: str = ""
    traceback: str = ""
    is_error: bool = False
    """An exception other than a failed assertion."""


@contextmanager
def socket_address(folder: str) -> Iterator[str]:
    """A socket's path may have 107 bytes, which the folder's own name can exceed."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/ranks"
    finally:
        os.close(descriptor)


def stack_file(folder: str, rank: int) -> str:
    return os.path.join(folder, f"stack-{rank}")
