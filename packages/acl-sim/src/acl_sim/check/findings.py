"""Findings, and the file through which a job's processes send them."""

from __future__ import annotations

import ctypes
import json
import os
from dataclasses import dataclass

VARIABLE = "ACL_SIM_FINDINGS"
MFD_CLOEXEC = 1
KINDS = (
    "race",
    "use after free",
    "double free",
    "out of bounds",
    "kernel failure",
    "collective mismatch",
    "deadlock",
)


@dataclass(frozen=True)
class Party:
    """One of the calls that a finding is about."""

    action: str
    call: str
    place: str
    frames: list[str]
    """The user's own, innermost first, each as `file:line`."""


@dataclass(frozen=True)
class Finding:
    kind: str
    summary: str
    parties: list[Party]
    advice: str
    process: int
    text: str
    """All of the above, for people."""


class Collector:
    """Its file is in memory, so a full disk loses nothing, and nothing is left behind."""

    def __init__(self) -> None:
        # conda's Python is built without os.memfd_create.
        descriptor = ctypes.CDLL(None).memfd_create(b"acl-sim-findings", MFD_CLOEXEC)
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        self._unfinished = b""
        self.environment = {VARIABLE: f"/proc/{os.getpid()}/fd/{self._file.fileno()}"}

    def take(self) -> list[Finding]:
        """Those that have come since the last time."""
        *lines, self._unfinished = (self._unfinished + self._file.readall()).split(b"\n")
        return [_parse(line) for line in lines]

    def close(self) -> None:
        self._file.close()


def _parse(line: bytes) -> Finding:
    fields = json.loads(line.decode(errors="replace"))
    return Finding(**{**fields, "parties": [Party(**party) for party in fields["parties"]]})
