"""Bringing this process's simulated cards to rest, between two tests."""

from __future__ import annotations

import contextlib
import ctypes
import sys


def settle() -> None:
    """Runs all queued work. What --check finds in it is reported before this returns."""
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu and torch_npu.npu.is_initialized():
        # This empties torch_npu's own queues. A failure in it is among the findings.
        with contextlib.suppress(RuntimeError):
            torch_npu.npu.synchronize()
        ctypes.CDLL("libascendcl.so").aclsimSettle()
