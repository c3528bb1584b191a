"""The HIP calls that cases need, from the runtime that the rocshmem transport has loaded."""

import ctypes
import functools
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple

from rocshmem4py._transports import library_path, load_library

_NOT_READY = 600
_NON_BLOCKING = 1
_MEMCPY_DEFAULT = 4
_COUNT_SECONDS = 120
_PRINT_COUNT = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from rocshmem4py.harness.hip import device_count; print(device_count())"
)


@functools.cache
def transport_library() -> ctypes.CDLL:
    load_library("rocshmem")
    library = ctypes.CDLL(str(library_path("rocshmem")))
    library.hipGetErrorString.restype = ctypes.c_char_p
    return library


def call(name: str, *arguments: object) -> None:
    if status := getattr(transport_library(), name)(*arguments):
        cause = transport_library().hipGetErrorString(status).decode()
        raise RuntimeError(f"{name} failed: {cause}")


def _number(name: str) -> int:
    result = c_int()
    call(name, byref(result))
    return result.value


def _text(name: str) -> str:
    result = ctypes.create_string_buffer(256)
    call(name, result, len(result), _number("hipGetDevice"))
    return result.value.decode(errors="replace")


def device_count() -> int:
    return _number("hipGetDeviceCount")


@functools.cache
def count_visible_gpus() -> int:
    """In a process of its own, since rocSHMEM can end one that has no GPU as it loads."""
    command = [sys.executable, "-c", _PRINT_COUNT]
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_COUNT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"HIP gave no answer within {_COUNT_SECONDS} s") from None
    if result.returncode:
        raise RuntimeError(result.stderr.strip()[-500:] or f"status {result.returncode}")
    return int(result.stdout.split()[-1])


def count_driver_gpus(topology: Path = Path("/sys/class/kfd/kfd/topology/nodes")) -> int:
    """Whatever HIP_VISIBLE_DEVICES hides. A CPU is listed there too, with an id of 0."""
    count = 0
    for file in topology.glob("*/gpu_id"):
        try:
            is_gpu = int(file.read_text()) != 0
        except PermissionError:  # a GPU that this container was not given
            is_gpu = True
        if is_gpu:
            count += 1
    return count


def describe_gpu() -> dict[str, object]:
    return {
        "index": _number("hipGetDevice"),
        "name": _text("hipDeviceGetName"),
        "pci": _text("hipDeviceGetPCIBusId"),
        "hip": _number("hipRuntimeGetVersion"),
    }


class GpuProperties(NamedTuple):
    most_threads: int
    architecture: str


def gpu_properties() -> GpuProperties:
    threads, name = c_int(), ctypes.create_string_buffer(256)
    index = _number("hipGetDevice")
    call("rocshmem4py_describe_gpu", index, byref(threads), name, c_size_t(len(name)))
    return GpuProperties(threads.value, name.value.decode().partition(":")[0])


def is_stand_in() -> bool:
    return b"/libamdhip64." not in Path("/proc/self/maps").read_bytes()


def create_stream() -> int:
    """One that neither waits for the null stream nor holds it up."""
    stream = c_void_p()
    call("hipStreamCreateWithFlags", byref(stream), _NON_BLOCKING)
    return stream.value or 0


def synchronize(stream: int) -> None:
    call("hipStreamSynchronize", c_void_p(stream))


def is_busy(stream: int) -> bool:
    status = transport_library().hipStreamQuery(c_void_p(stream))
    transport_library().hipGetLastError()  # some releases keep "not ready" as an error
    return bool(status == _NOT_READY)


def copy(dest: int, source: int, nbytes: int) -> None:
    call("hipMemcpy", c_void_p(dest), c_void_p(source), c_size_t(nbytes), _MEMCPY_DEFAULT)
    synchronize(0)


@contextmanager
def device_memory(nbytes: int) -> Iterator[int]:
    address = c_void_p()
    call("hipMalloc", byref(address), c_size_t(nbytes))
    yield address.value or 0
    call("hipFree", address)
