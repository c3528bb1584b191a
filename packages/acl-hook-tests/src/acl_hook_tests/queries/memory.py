"""What must be true of aclrtGetMemInfo, whoever answers it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from ctypes import c_size_t, c_uint64, c_void_p

from acl_hook_tests.queries.acl import (
    HBM,
    HBM_HUGE,
    HBM_NORMAL,
    OUT_OF_MEMORY,
    Acl,
    CallFailed,
    Memory,
    WrongAnswer,
)
from acl_hook_tests.sizes import MIB, format_size

BLOCK = 128 * MIB
# For the driver's rounding and page tables, and a slicer's own charges.
SLACK = 32 * MIB
ATTEMPTS = 3
ALLOCATORS = ("aclrtMalloc", "aclrtMallocAlign32", "aclrtMallocPhysical")


class WrongChange(WrongAnswer):
    """Another job on the card can cause it too."""


def retried(check: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(check)
    def attempt(*arguments: object, **named: object) -> None:
        for _ in range(ATTEMPTS - 1):
            with contextlib.suppress(WrongChange):
                check(*arguments, **named)
                return
        check(*arguments, **named)

    return attempt


def require_taken(acl: Acl, before: Memory, taken: int, cause: str) -> None:
    after = acl.memory()
    if after.total != before.total:
        raise WrongAnswer(f"after {cause}, the total is {after.total} bytes, not {before.total}")
    expected = max(before.free - taken, 0)
    if abs(after.free - expected) > SLACK:
        was, found = format_size(before.free), format_size(after.free)
        raise WrongChange(
            f"{was} was free; after {cause}, {found} is reported, not {format_size(expected)}"
        )


def memory_with_room(acl: Acl) -> Memory:
    found = acl.memory()
    if found.free < 2 * BLOCK:
        raise WrongAnswer(f"only {format_size(found.free)} is reported free in a new process")
    return found


def free_is_within_total(acl: Acl) -> None:
    if not acl.memory(HBM).total:
        raise WrongAnswer("aclrtGetMemInfo reports a total of 0")
    for kind in (HBM_HUGE, HBM_NORMAL):
        with contextlib.suppress(CallFailed):  # a hook need not know these kinds
            acl.memory(kind)


@retried
def follows_allocation(acl: Acl, function: str) -> None:
    before = memory_with_room(acl)
    taken = BLOCK if function in ALLOCATORS else 0
    cause = f"{function} of {format_size(BLOCK)}"
    with acl.allocation(BLOCK, function):
        require_taken(acl, before, taken, cause)
    require_taken(acl, before, 0, f"{cause} and its free")


@retried
def does_not_drift(acl: Acl) -> None:
    """A slicer may round a size up when it charges it, and forget to when it refunds it."""
    before = memory_with_room(acl)
    for _ in range(100):
        with acl.allocation(2 * MIB + 1):
            pass
    require_taken(acl, before, 0, "100 allocations of an odd size and their frees")


@retried
def near_limit(acl: Acl, excess: int) -> None:
    """Asks for all that is reported free, and `excess` more. A hook may report a limit that it
    does not enforce, so only a request well below the limit has to go one way."""
    before = memory_with_room(acl)
    size = before.free + excess
    cause = f"an allocation of {format_size(size)}"
    try:
        with acl.allocation(size):
            require_taken(acl, before, size, cause)
    except CallFailed as error:
        if error.status != OUT_OF_MEMORY:
            raise WrongAnswer(f"{error}, where a refusal is {OUT_OF_MEMORY}") from None
        if excess < 0:
            raise WrongChange(f"{format_size(before.free)} is free, but {cause} fails") from None
        require_taken(acl, before, 0, f"{cause} was refused")
    require_taken(acl, before, 0, f"{cause} and its free")
    with acl.allocation(BLOCK):
        require_taken(acl, before, BLOCK, "an allocation that came back from the limit")


@contextlib.contextmanager
def _mapped(acl: Acl, address: c_void_p) -> Iterator[None]:
    with acl.allocation(BLOCK, "aclrtMallocPhysical") as pages:
        acl.call("aclrtMapMem", address, c_size_t(BLOCK), c_size_t(0), pages, c_uint64(0))
        try:
            yield
        finally:
            acl.call("aclrtUnmapMem", address)


@retried
def sleeps_and_wakes(acl: Acl) -> None:
    """As vLLM's sleep mode does: the address stays, while its pages are freed and replaced."""
    card = acl.past_hooks()
    before, really_before = memory_with_room(acl), card.memory()
    address = acl.create("aclrtReserveMemAddress", c_size_t(BLOCK), c_size_t(0), None, c_uint64(1))
    ends = [address, c_void_p((address.value or 0) + BLOCK - MIB)]
    saved = [bytes(range(256)) * (MIB // 256), bytes(range(255, -1, -1)) * (MIB // 256)]
    for cycle in range(1, 4):
        with _mapped(acl, address):
            require_taken(acl, before, BLOCK, f"waking {cycle}")
            for end, data in zip(ends, saved, strict=True):
                acl.write(end, data)
            if [acl.read(end, MIB) for end in ends] != saved:
                raise WrongAnswer(f"after waking {cycle}, the memory does not keep its values")
        require_taken(acl, before, 0, f"sleep {cycle}")
        require_taken(card, really_before, 0, f"sleep {cycle}, by CANN's own figure")
    acl.call("aclrtReleaseMemAddress", address)
