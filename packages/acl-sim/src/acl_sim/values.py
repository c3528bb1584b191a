"""For a kernel in Python under --shapes-only: the record that native/shapes_only.h keeps."""

from __future__ import annotations

import ctypes
from enum import IntEnum

from acl_sim.host_kernels import View, as_access, runtime

SMALL_FLOAT_BYTES = 256 << 10
SMALL_INTEGER_BYTES = 1 << 30
NOTE_NOT_MODELLED = 1


class Values(IntEnum):
    ZERO = 0
    REAL = 1
    BALANCED = 2
    MADE_UP = 3
    ABSENT = 4


def values_of(view: View) -> Values:
    return Values(runtime().aclsimValuesOf(ctypes.byref(as_access(view))))


def prepare_values(view: View) -> None:
    runtime().aclsimPrepareValues(ctypes.byref(as_access(view)))


def set_values(view: View, values: Values) -> None:
    runtime().aclsimSetValues(ctypes.byref(as_access(view)), int(values))


def doubt_values(view: View, values: Values) -> None:
    runtime().aclsimDoubtValues(ctypes.byref(as_access(view)), int(values))


def note_not_modelled(call: str, detail: str) -> None:
    call_site = ctypes.c_void_p(runtime().aclsimCallSite())
    runtime().aclsimNote(NOTE_NOT_MODELLED, call.encode(), call_site, detail.encode())
