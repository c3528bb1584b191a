"""CANN's Python module, as far as memory, streams and contexts go. The toolkit has it as `acl`.

A function returns the status of its C function, after the result if there is one. Addresses and
handles are integers.
"""

from __future__ import annotations

import ctypes
import sys
import types
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NoReturn

RESULT = "result"
# For each function of `acl.rt`, the C function and its parameters in C's order.
RUNTIME_FUNCTIONS: dict[str, tuple[str, Sequence[Any]]] = {
    "set_device": ("aclrtSetDevice", [c_int]),
    "reset_device": ("aclrtResetDevice", [c_int]),
    "get_device": ("aclrtGetDevice", [RESULT]),
    "get_device_count": ("aclrtGetDeviceCount", [RESULT]),
    "synchronize_device": ("aclrtSynchronizeDevice", []),
    "create_context": ("aclrtCreateContext", [RESULT, c_int]),
    "destroy_context": ("aclrtDestroyContext", [c_void_p]),
    "get_context": ("aclrtGetCurrentContext", [RESULT]),
    "set_context": ("aclrtSetCurrentContext", [c_void_p]),
    "create_stream": ("aclrtCreateStream", [RESULT]),
    "destroy_stream": ("aclrtDestroyStream", [c_void_p]),
    "synchronize_stream": ("aclrtSynchronizeStream", [c_void_p]),
    "malloc": ("aclrtMalloc", [RESULT, c_size_t, c_int]),
    "malloc_host": ("aclrtMallocHost", [RESULT, c_size_t]),
    "free": ("aclrtFree", [c_void_p]),
    "free_host": ("aclrtFreeHost", [c_void_p]),
    "memcpy": ("aclrtMemcpy", [c_void_p, c_size_t, c_void_p, c_size_t, c_int]),
    "memcpy_async": ("aclrtMemcpyAsync", [c_void_p, c_size_t, c_void_p, c_size_t, c_int, c_void_p]),
    "memset": ("aclrtMemset", [c_void_p, c_size_t, c_int, c_size_t]),
    "memset_async": ("aclrtMemsetAsync", [c_void_p, c_size_t, c_int, c_size_t, c_void_p]),
}

_runtime = ctypes.CDLL("libascendcl.so")
_runtime.aclGetRecentErrMsg.restype = c_char_p
_runtime.aclrtGetSocName.restype = c_char_p


def init(config_path: str | None = None) -> int:
    return int(_runtime.aclInit(config_path.encode() if config_path else None))


def finalize() -> int:
    return int(_runtime.aclFinalize())


def get_soc_name() -> str:
    return str(_runtime.aclrtGetSocName().decode())


def get_recent_err_msg() -> str | None:
    message = _runtime.aclGetRecentErrMsg()
    return message.decode(errors="replace") if message else None


def _bind(name: str, symbol: str, parameters: Sequence[Any]) -> Callable[..., Any]:
    given = [each for each in parameters if each != RESULT]

    def call(*arguments: int) -> int | tuple[int, int]:
        if len(arguments) != len(given):
            raise TypeError(f"acl.rt.{name} takes {len(given)} arguments, not {len(arguments)}")
        values = [kind(each) for kind, each in zip(given, arguments, strict=True)]
        if RESULT not in parameters:
            return int(_runtime[symbol](*values))
        result = ctypes.c_uint64()
        status = _runtime[symbol](ctypes.byref(result), *values)
        return result.value, status

    return call


def _missing_from(module: str) -> Callable[[str], NoReturn]:
    def fail(name: str) -> NoReturn:
        raise AttributeError(f"acl-sim: {module}.{name} is not modelled")

    return fail


rt = sys.modules[f"{__name__}.rt"] = types.ModuleType(f"{__name__}.rt")
vars(rt).update({name: _bind(name, *row) for name, row in RUNTIME_FUNCTIONS.items()})
vars(rt)["__getattr__"] = _missing_from("acl.rt")
__getattr__ = _missing_from("acl")
