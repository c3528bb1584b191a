"""What this node is called, and what tells it from another of that name."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import platform
import re
from pathlib import Path
from typing import Any

from accel_testkit.node.launchers import Launch, is_slurms_own

NAME_VARIABLE = "ACCEL_NODE_NAME"
MAX_NAMES = 100_000


def node_name() -> str:
    """The user's, or else the scheduler's, or else the host's."""
    slurms = os.environ.get("SLURMD_NODENAME") if is_slurms_own(os.environ) else None
    return os.environ.get(NAME_VARIABLE) or slurms or platform.node()


def node_identity(launch: Launch | None) -> dict[str, Any]:
    """Keys for a report's environment."""
    identity: dict[str, Any] = {"node": node_name(), "boot": ""}
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        identity["boot"] = hashlib.sha256(boot).hexdigest()[:12]
    if launch and launch.node:
        identity["node_number"] = launch.node.index
    return identity


def expand_names(text: str) -> list[str]:
    """Slurm's notation, such as `n[01-03,7],login`. Raises `ValueError`."""
    if not re.fullmatch(r"(?:[\w.,-]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+", text):
        raise ValueError(f"{text!r} is not a list of nodes such as n[01-16],n20")
    names: list[str] = []
    for group in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        pieces = re.split(r"\[(.*?)\]", group)
        choices = [_numbers(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        names += map("".join, itertools.islice(itertools.product(*choices), MAX_NAMES + 1))
        if len(names) > MAX_NAMES:
            raise ValueError(f"a list may name at most {MAX_NAMES} nodes")
    return list(dict.fromkeys(names))


def _numbers(ranges: str) -> list[str]:
    numbers = []
    for each in ranges.split(","):
        first, _, last = each.partition("-")
        span = range(int(first), int(last or first) + 1)[: MAX_NAMES + 1]
        if not span:
            raise ValueError(f"the range {each} of nodes runs backwards")
        numbers += [str(number).zfill(len(first)) for number in span]
    return numbers
