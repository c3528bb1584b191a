"""The hooks that the suite preloads, and what each saw."""

from __future__ import annotations

import functools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from accel_testkit import unsupported
from acl_hook_tests.harness.child import Step
from acl_hook_tests.harness.expectations import DEVICE_SYNCS
from acl_hook_tests.harness.plan import BIG
from acl_hook_tests.interposition.interposer import install_interposer
from acl_hook_tests.interposition.records import Call, Log, read_logs
from acl_hook_tests.interposition.toolchain import compile_library

BYPASS = (
    "looked-up symbols bypass the preload: a hook sees the calls that this torch_npu links, "
    "and not those that it finds with dlsym"
)
NEEDS_LOOKUPS = "it needs looked-up symbols to reach the preload"


class Tracer:
    """A copy of acl-trace's interposer."""

    def __init__(self, folder: Path, limit: int | None = None) -> None:
        self.library = install_interposer(folder, limit)

    @functools.cached_property
    def logs(self) -> list[Log]:
        return read_logs(self.library.parent)

    @functools.cached_property
    def calls(self) -> list[Call]:
        """Those of the workload's own process."""
        return list(self.logs[0].calls()) if self.logs else []

    def calls_in(self, step: Step) -> list[Call]:
        return [call for call in self.calls if step.start <= call.start <= step.end]

    def calls_of(self, process: int) -> list[Call]:
        return [call for log in self.logs if log.process == process for call in log.calls()]

    @property
    def is_bypassed(self) -> bool:
        """Every step that ends synchronises the device, through a looked-up symbol."""
        names = {call.name for call in self.calls}
        return bool(names) and names.isdisjoint(DEVICE_SYNCS)

    def require_lookups(self) -> None:
        """test_bypass.py reports a bypass, once."""
        if self.is_bypassed:
            unsupported(NEEDS_LOOKUPS)


class Note(NamedTuple):
    name: str
    address: int
    size: int


class PlainHook:
    """It covers aclrtMallocAlign32 and aclrtFree, and refuses a big tensor."""

    def __init__(self, folder: Path) -> None:
        source = '#include "plain_hook.c"'
        self.library = compile_library(folder / "libplain.so", source, f"-DREFUSE_FROM={BIG}")
        self._log = folder / "plain.txt"
        self._log.touch()
        self.variables = {"PLAIN_HOOK_LOG": str(self._log)}

    @property
    def notes(self) -> list[Note]:
        lines = map(str.split, self._log.read_text().splitlines())
        return [Note(name, int(address), int(size)) for name, address, size in lines]

    def require_global_scope(self) -> None:
        """The vendor's own test of hooks relies on it, but nothing promises it."""
        if any(note.name == "unresolved" for note in self.notes):
            unsupported("dlsym(RTLD_NEXT) finds no CANN here, so a hook must open libascendcl.so")


class CallLog:
    """It stands before another hook, and learns which of that hook's functions are called."""

    def __init__(self, folder: Path, names: Collection[str]) -> None:
        source = '#include "call_log.h"\n' + "".join(f"LOG_FIRST_CALL({name})\n" for name in names)
        self.library = compile_library(folder / "libcall_log.so", source, "-Wno-unused-function")
        self._log = folder / "call_log.txt"
        self._log.touch()
        self.variables = {"CALL_LOG": str(self._log)}

    @property
    def called(self) -> set[str]:
        return set(self._log.read_text().split())
