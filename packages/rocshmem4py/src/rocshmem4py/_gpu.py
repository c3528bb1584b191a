"""The HIP calls of the binding. On a host transport there is no device, and nothing to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from ._launch import current_launch
from ._transports import plugin, transport

_ONLY_ASK = -1


def hip_device_synchronize() -> None:
    """Wait for the current GPU. On a host transport, stream calls finish before they return."""
    if transport() == "rocshmem":
        plugin("rocshmem").synchronize()


def set_hip_device_from_env() -> None:
    """Give this process the GPU of its local rank. Call it before rocshmem_init."""
    if transport() == "rocshmem":
        plugin("rocshmem").select_device(current_launch().local_rank)


def current_device() -> int:
    return plugin("rocshmem").select_device(_ONLY_ASK) if transport() == "rocshmem" else 0


@contextmanager
def idle_device(index: int) -> Iterator[None]:
    """Makes the GPU current, with no work pending before or after."""
    if transport() != "rocshmem":
        yield
        return
    gpu = plugin("rocshmem")
    previous = gpu.select_device(index)
    try:
        gpu.synchronize()
        yield
        gpu.synchronize()
    finally:
        gpu.select_device(previous)


def library_version() -> str | None:
    """The version of the rocSHMEM in use. None on a host transport."""
    return plugin("rocshmem").version if transport() == "rocshmem" else None
