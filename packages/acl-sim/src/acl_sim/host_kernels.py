"""Queues Python code on a simulated stream, through `aclsimLaunch` of native/aclsim.h."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from enum import IntEnum

# Gets each view's host address. Returns None, or the reason for which it failed.
Body = Callable[[Sequence[int]], str | None]
RUN = ctypes.CFUNCTYPE(c_void_p, c_void_p, POINTER(c_void_p))
SWEEP_EVERY = 64


class Mode(IntEnum):
    READ = 0
    WRITE = 1
    MAP = 2


@dataclass(frozen=True)
class View:
    address: int
    element_size: int
    sizes: Sequence[int]
    strides: Sequence[int]
    mode: Mode


class _Access(ctypes.Structure):
    _fields_ = (
        ("address", c_void_p),
        ("limit", c_void_p),
        ("element_size", c_int64),
        ("rank", c_int64),
        ("sizes", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("mode", c_int),
    )


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("call_site", c_void_p),
        ("accesses", POINTER(_Access)),
        ("access_count", c_size_t),
        ("run", RUN),
        ("release", c_void_p),
        ("data", c_void_p),
        ("is_host_code", c_int),
        ("kernel_count", c_size_t),
        ("tracks_values", c_int),
    )


class _Pending:
    """Lives until the runtime lets go of it: a graph may replay it many times."""

    def __init__(self, body: Body, view_count: int) -> None:
        self.body = body
        self.view_count = view_count
        self.released = c_int(0)
        self.failure = ctypes.create_string_buffer(0)


_pending: dict[int, _Pending] = {}
_sweeping = threading.Lock()


def _run(data: int, host_addresses: Sequence[int | None]) -> int | None:
    pending = _pending[data]
    try:
        reason = pending.body([address or 0 for address in host_addresses[: pending.view_count]])
    except BaseException as error:  # ctypes would drop it, and the kernel would seem to have run
        reason = f"the kernel was stopped by {error!r}"
    if reason is None:
        return None
    pending.failure = ctypes.create_string_buffer(reason.encode(errors="replace"))
    return ctypes.addressof(pending.failure)


_RUN = RUN(_run)


@functools.cache
def runtime() -> ctypes.CDLL:
    library = ctypes.CDLL("libascendcl.so")
    library.aclsimLaunch.argtypes = (POINTER(_Kernel), c_void_p)
    library.aclsimAccessNow.argtypes = (POINTER(_Access),)
    library.aclsimAccessNow.restype = c_void_p
    library.aclsimCallSite.restype = c_void_p
    library.aclGetRecentErrMsg.restype = c_char_p
    return library


def as_access(view: View) -> _Access:
    numbers = c_int64 * len(view.sizes)
    sizes, strides = numbers(*view.sizes), numbers(*view.strides)
    return _Access(view.address, None, view.element_size, len(sizes), sizes, strides, view.mode)


def launch(
    name: str, views: Sequence[View], body: Body, stream: int, *, tracks_values: bool = False
) -> None:
    library = runtime()
    pending = _Pending(body, len(views))
    data = ctypes.addressof(pending.released)
    with _sweeping:
        if len(_pending) % SWEEP_EVERY == 0:
            for key in [key for key, each in _pending.items() if each.released]:
                del _pending[key]
        _pending[data] = pending
    kernel = _Kernel(
        name=name.encode(),
        call_site=library.aclsimCallSite(),
        accesses=(_Access * len(views))(*map(as_access, views)),
        access_count=len(views),
        run=_RUN,
        release=ctypes.cast(library.aclsimMarkReleased, c_void_p),
        data=data,
        is_host_code=1,
        tracks_values=tracks_values,
    )
    if code := library.aclsimLaunch(kernel, stream):
        raise RuntimeError(f"cannot launch {name}: error {code}: {_recent_error()}")


def access_now(view: View) -> int:
    """From inside a body: checks one more access, and gives its host address."""
    host_address: int | None = runtime().aclsimAccessNow(as_access(view))
    if host_address is None:
        raise RuntimeError(_recent_error())
    return host_address


def _recent_error() -> str:
    message: bytes = runtime().aclGetRecentErrMsg() or b""
    return message.decode(errors="replace")
