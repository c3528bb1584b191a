"""Its command line is that of harness/steps.py. It imports no torch, so it starts quickly."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from functools import partial

from acl_hook_tests.harness.steps import Facts, run_steps
from acl_hook_tests.queries import devices, memory
from acl_hook_tests.queries.acl import Acl


def start(acl: Acl) -> None:
    acl.call("aclInit", None)
    acl.call("aclrtSetDevice", acl.card)


STEPS: dict[str, Callable[[Acl], Facts | None]] = {
    "start": start,
    "describe": devices.describe,
    "count": devices.count_agrees_with_ids,
    "current_card": devices.current_card_is_the_chosen_one,
    "address": devices.address_is_on_its_card,
    "completion": devices.complete_means_done,
    "within_total": memory.free_is_within_total,
    **{
        function: partial(memory.follows_allocation, function=function)
        for function in (*memory.ALLOCATORS, "aclrtMallocHost")
    },
    "drift": memory.does_not_drift,
    "below": partial(memory.near_limit, excess=-2 * memory.SLACK),
    "at": partial(memory.near_limit, excess=0),
    "beyond": partial(memory.near_limit, excess=memory.BLOCK),
    "sleep": memory.sleeps_and_wakes,
}


def main(report: str, card: str, seconds: str, *names: str) -> None:
    ctypes.CDLL("libascendcl.so", ctypes.RTLD_GLOBAL)
    acl = Acl(int(card), ctypes.CDLL(None))
    run_steps(lambda name: STEPS[name](acl), report, float(seconds), names)
    acl.status_of("aclrtResetDevice", acl.card)
    acl.status_of("aclFinalize")


if __name__ == "__main__":
    main(*sys.argv[1:])
