"""In a kernel, data arrives before the flag that follows it, and a wait lasts until it does."""

import numpy as np
import pytest

import rocshmem4py as shmem
from rocshmem4py.harness.kernels import judge_links, launch
from rocshmem4py.harness.pe import expect
from rocshmem4py.harness.setups import names_of

pytestmark = pytest.mark.configurations(*names_of(lambda setup: setup.runs_kernels))

HANDOVERS = ["fence_p", "fence_add", "quiet_p", "signal_wg", "signal_wave", "signal_thread"]
# What the word holds at first, and the answer that ends a wait against 5.
COMPARISONS = {"EQ": (6, 5), "NE": (5, 4), "GT": (5, 6), "GE": (4, 5), "LT": (5, 4), "LE": (6, 5)}


@pytest.mark.parametrize("count", [3, pytest.param(32771, marks=pytest.mark.level("standard"))])
@pytest.mark.parametrize("how", HANDOVERS)
def test_data_arrives_before_its_flag(pe, how, count):
    inboxes, source = pe.share(np.zeros(pe.size * count, "uint64")), pe.allocate(count, "uint64")
    flags = pe.share(np.zeros(pe.size, "uint64"))
    receipts, stale = (pe.share(np.zeros(pe.size, "int32")) for _ in range(2))
    laps = 4 * pe.effort
    launch(
        "data_then_flag", HANDOVERS.index(how), inboxes, source, count, flags, receipts, stale, laps
    )
    text = f"of {laps * count} words were wrong when their flag had come"
    judge_links(pe, {rank: f"{wrong} {text}" for rank, wrong in enumerate(stale.read()) if wrong})
    expect(flags.read(), [laps] * pe.size, "the flags", "from PE {}".format)


@pytest.mark.parametrize("element", ["int", "uint64"])
def test_wait_lasts_until_its_comparison_holds(pe, element):
    high = 0 if element == "int" else 1 << 40
    for name, (first, answer) in COMPARISONS.items():
        words = pe.share([high + first, 0, 0], "int64")
        word, request, seen = map(words.at, range(3))
        wait = (element == "int", getattr(shmem, f"ROCSHMEM_CMP_{name}"), high + 5)
        launch("wait_for_answer", word, request, seen, *wait, high + answer, groups=2)
        pe.barrier()
        expect(words.read()[2], high + answer, f"the word after a wait for {name}")
