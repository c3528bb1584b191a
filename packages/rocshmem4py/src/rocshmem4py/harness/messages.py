"""What the worker and the PEs say to each other, and where."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Order:
    module: str
    function: str
    arguments: dict[str, Any]
    seed: int
    effort: int
    timeout: float


@dataclass(frozen=True)
class Gather:
    value: Any
    to_all: bool
    """Or else to PE 0 alone."""


class Finished:
    pass


@dataclass(frozen=True)
class Failure:
    reason: str
    traceback: str


@contextmanager
def socket_address(folder: str) -> Iterator[str]:
    """A socket's path may have 107 bytes, which the folder's own name can exceed."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/crew"
    finally:
        os.close(descriptor)
