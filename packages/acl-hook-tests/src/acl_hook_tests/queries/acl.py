"""ACL through ctypes. Calls go by the global scope, so they reach a hook on any torch_npu."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import byref, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

OUT_OF_MEMORY = 207001
HBM, HBM_HUGE, HBM_NORMAL = 1, 4, 5
LOCATION_DEVICE = 1
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


class WrongAnswer(Exception):
    """An answer that cannot be true."""


class CallFailed(Exception):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"{name} returns {status}")
        self.status = status


class Memory(NamedTuple):
    free: int
    total: int


class PhysicalProperties(ctypes.Structure):
    _fields_ = (
        ("handle_type", c_int32),
        ("allocation_type", c_int32),
        ("attribute", c_int32),
        ("location_id", c_uint32),
        ("location_type", c_int32),
        ("reserved", c_uint64),
    )


class Acl:
    def __init__(self, card: int, library: ctypes.CDLL) -> None:
        self.card = card
        self._library = library

    def past_hooks(self) -> Acl:
        return Acl(self.card, ctypes.CDLL("libascendcl.so"))

    def has(self, name: str) -> bool:
        return hasattr(self._library, name)

    def status_of(self, name: str, *arguments: Any) -> int:
        return int(getattr(self._library, name)(*arguments))

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.status_of(name, *arguments):
            raise CallFailed(name, status)

    def ask(self, kind: Any, name: str, *arguments: Any) -> int:
        """For a function whose last parameter is its output."""
        answer = kind()
        self.call(name, *arguments, byref(answer))
        return int(answer.value)

    def create(self, name: str, *arguments: Any) -> c_void_p:
        """For a function whose first parameter is its output."""
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def memory(self, kind: int = HBM) -> Memory:
        free, total = c_size_t(), c_size_t()
        self.call("aclrtGetMemInfo", kind, byref(free), byref(total))
        if free.value > total.value:
            raise WrongAnswer(f"aclrtGetMemInfo reports {free.value} bytes free of {total.value}")
        return Memory(free.value, total.value)

    def physical_properties(self) -> Any:
        return byref(PhysicalProperties(0, 0, HBM_HUGE, self.card, LOCATION_DEVICE, 0))

    @contextlib.contextmanager
    def allocation(self, size: int, function: str = "aclrtMallocAlign32") -> Iterator[c_void_p]:
        arguments, free = {
            "aclrtMalloc": ([0], "aclrtFree"),
            "aclrtMallocAlign32": ([0], "aclrtFree"),
            "aclrtMallocPhysical": ([self.physical_properties(), c_uint64(0)], "aclrtFreePhysical"),
            "aclrtMallocHost": ([], "aclrtFreeHost"),
        }[function]
        handle = self.create(function, c_size_t(size), *arguments)
        try:
            yield handle
        finally:
            self.call(free, handle)

    def write(self, address: c_void_p, data: bytes) -> None:
        size = c_size_t(len(data))
        self.call("aclrtMemcpy", address, size, data, size, HOST_TO_DEVICE)

    def read(self, address: c_void_p, length: int) -> bytes:
        data, size = ctypes.create_string_buffer(length), c_size_t(length)
        self.call("aclrtMemcpy", data, size, address, size, DEVICE_TO_HOST)
        return data.raw
