"""What must be true of the queries about cards, addresses and progress."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint32, c_void_p

from acl_hook_tests.queries.acl import LOCATION_DEVICE, Acl, CallFailed, WrongAnswer
from acl_hook_tests.sizes import MIB

# Each figure, by function, with the number by which that function is asked for it.
ATTRIBUTES = {
    "total memory": {"aclrtGetDeviceInfo": 301},
    "AI cores": {"aclrtGetDeviceInfo": 101, "aclGetDeviceCapability": 0},
    "vector cores": {"aclrtGetDeviceInfo": 201, "aclGetDeviceCapability": 1},
    "L2 cache": {"aclrtGetDeviceInfo": 302, "aclGetDeviceCapability": 2},
}
EVENT_COMPLETE, STREAM_COMPLETE = 1, 0
WAIT_SECONDS = 20


def describe(acl: Acl) -> dict[str, dict[str, int]]:
    """Each figure, by the functions that give it."""
    figures: dict[str, dict[str, int]] = {name: {} for name in ATTRIBUTES}
    free, total = c_size_t(), c_size_t()
    acl.call("aclrtGetMemInfo", 1, byref(free), byref(total))
    figures["total memory"]["aclrtGetMemInfo"] = total.value
    figures["free memory"] = {"aclrtGetMemInfo": free.value}
    figures["cards"] = {"aclrtGetDeviceCount": acl.ask(c_uint32, "aclrtGetDeviceCount")}
    for name, numbers in ATTRIBUTES.items():
        for function, number in numbers.items():
            if acl.has(function):
                with contextlib.suppress(CallFailed):  # an older driver lacks some
                    figures[name][function] = acl.ask(c_int64, function, acl.card, number)
    return figures


def count_agrees_with_ids(acl: Acl) -> None:
    count = acl.ask(c_uint32, "aclrtGetDeviceCount")
    if acl.card >= count:
        raise WrongAnswer(f"{count} cards are counted, but card {acl.card} is open")
    for card in range(count):  # unlike aclrtSetDevice, this query opens no other job's card
        if acl.status_of("aclGetDeviceCapability", card, 0, byref(c_int64())):
            raise WrongAnswer(f"{count} cards are counted, but card {card} does not exist")
    if acl.status_of("aclrtSetDevice", count) == 0:
        raise WrongAnswer(f"{count} cards are counted, but card {count} can be opened")


def current_card_is_the_chosen_one(acl: Acl) -> None:
    def require_current(where: str) -> None:
        if (found := acl.ask(c_int32, "aclrtGetDevice")) != acl.card:
            raise WrongAnswer(f"card {acl.card} was chosen, but {where} is told {found}")

    def join(context: int) -> None:
        acl.call("aclrtSetCurrentContext", c_void_p(context))
        require_current("a thread with its context")

    require_current("the main thread")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(join, acl.ask(c_void_p, "aclrtGetCurrentContext")).result()


def address_is_on_its_card(acl: Acl) -> None:
    attributes = (c_int32 * 16)()
    with acl.allocation(MIB) as address:
        acl.call("aclrtPointerGetAttributes", address, attributes)
    card, location = attributes[:2]
    if (card, location) != (acl.card, LOCATION_DEVICE):
        raise WrongAnswer(f"memory of card {acl.card} is placed at {card}, of kind {location}")


def complete_means_done(acl: Acl) -> None:
    stream = acl.create("aclrtCreateStream")
    event = acl.create("aclrtCreateEvent")
    queries = {
        "aclrtQueryEventStatus": (event, EVENT_COMPLETE),
        "aclrtStreamQuery": (stream, STREAM_COMPLETE),
    }
    size = c_size_t(MIB)
    with acl.allocation(MIB) as address:
        for value, (name, (handle, complete)) in enumerate(queries.items(), start=1):
            acl.call("aclrtMemsetAsync", address, size, value, size, stream)
            acl.call("aclrtRecordEvent", event, stream)
            _wait_for(name, lambda: acl.ask(c_int32, name, handle), complete)  # noqa: B023
            found = acl.read(address, MIB)
            acl.call("aclrtSynchronizeStream", stream)
            if found != bytes([value]) * MIB:
                raise WrongAnswer(f"{name} reports completion before the work is done")
    acl.call("aclrtDestroyEvent", event)
    acl.call("aclrtDestroyStream", stream)


def _wait_for(name: str, ask: Callable[[], int], wanted: int) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while ask() != wanted:
        if time.monotonic() > deadline:
            raise WrongAnswer(f"{name} reports no completion in {WAIT_SECONDS} seconds")
        time.sleep(0.001)
