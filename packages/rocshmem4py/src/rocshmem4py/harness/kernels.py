"""Running the kernels in native/transports/rocshmem/kernels, and judging what they exchanged."""

from collections.abc import Mapping
from ctypes import c_size_t, c_uint64, c_void_p

from accel_testkit.text import some_of

from . import hip
from .pe import PE, Shared

THREADS = 128
"""Two waves of 64, or four of 32."""

_WORDS_IN_A_CONTEXT = 2


def words_of(*arguments: Shared | int) -> list[int]:
    return [each.address if isinstance(each, Shared) else each % 2**64 for each in arguments]


def launch(name: str, *arguments: Shared | int, groups: int = 1, threads: int = THREADS) -> None:
    """Returns once the kernel has finished on this PE."""
    words = (c_uint64 * len(arguments))(*words_of(*arguments))
    hip.call("rocshmem4py_launch", name.encode(), groups, threads, words, c_size_t(len(words)))
    hip.synchronize(0)


def context_handles(pe: PE, groups: int = 1) -> Shared:
    return pe.allocate(groups * _WORDS_IN_A_CONTEXT, "uint64")


def team_world() -> int:
    call = hip.transport_library().rocshmem4py_vendor_team_world
    call.restype = c_void_p
    return int(call())


def judge_links(pe: PE, problems: Mapping[int, str]) -> None:
    """Collective. `problems` says what is wrong with the data that came here from each sender."""
    bad = {
        (sender, receiver): problem
        for receiver, theirs in enumerate(pe.gather(dict(problems)))
        for sender, problem in theirs.items()
        if problem
    }
    if not bad:
        return
    # What fails on every link, or from a PE to itself, is the library's fault and no link's.
    if len(bad) >= pe.size * (pe.size - 1) or any(sender == receiver for sender, receiver in bad):
        raise AssertionError(f"{len(bad)} of {pe.size**2} pairs of PEs fail: {bad[min(bad)]}")
    pe.record(bad_links=[list(link) for link in sorted(bad)])
    links = [f"from PE {sender} to PE {receiver}" for sender, receiver in sorted(bad)]
    raise AssertionError(f"bad link {some_of(links, 16)}: {bad[min(bad)]}")
