"""Every thread of every GPU works on one word."""

import numpy as np
import pytest

from rocshmem4py.harness.kernels import THREADS, launch
from rocshmem4py.harness.pe import expect
from rocshmem4py.harness.setups import names_of

pytestmark = pytest.mark.configurations(*names_of(lambda setup: setup.runs_kernels))

GROUPS = 4


def test_no_add_is_lost(pe):
    counter, step, laps = pe.share([0], "int64"), (1 << 32) + 0xFFFF_FFF1, 4 * pe.effort
    launch("add_everywhere", counter, step, laps, groups=GROUPS)
    pe.barrier()
    expect(counter.read(), step * laps * GROUPS * THREADS * pe.size, "the counter")


def test_each_ticket_is_drawn_once(pe):
    counter, tickets = pe.share([0], "int64"), pe.allocate(GROUPS * THREADS, "int64")
    # Across nodes, the owners are spread over the job.
    for owner in range(0, pe.size, max(1, pe.size // 8)):
        launch("draw_tickets", counter, tickets, owner, groups=GROUPS)
        drawn = np.sort(np.concatenate(pe.gather(tickets.read())))
        expect(drawn, np.arange(drawn.size), f"the sorted tickets of PE {owner}")
