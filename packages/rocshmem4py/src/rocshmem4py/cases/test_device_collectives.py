"""Barriers and collectives from kernels. AMD's own tests of them stop at two PEs."""

import numpy as np
import pytest

from rocshmem4py.harness.kernels import context_handles, judge_links, launch, team_world
from rocshmem4py.harness.pe import difference, expect
from rocshmem4py.harness.setups import names_of

pytestmark = pytest.mark.configurations(*names_of(lambda setup: setup.runs_kernels))

BARRIERS = ["barrier_all", "barrier_all_wg", "ctx_barrier", "quiet_and_sync_all_wg"]
COLLECTIVES = ["sum_reduce", "broadcast", "alltoall", "fcollect"]
# rocSHMEM changes its algorithm with the size, and a ring leaves a remainder.
COUNTS = [1, 67, 1024, 8209]
UNTOUCHED = -7


@pytest.mark.parametrize("barrier", BARRIERS)
def test_barrier_completes_puts(pe, barrier):
    count = 257
    source = pe.share(pe.data(pe.rank, count, "int32"))
    seen, inboxes = (pe.share(np.zeros(pe.size * count, "int32")) for _ in range(2))
    operands = (seen, inboxes, source, count, context_handles(pe))
    launch("put_barrier_read", BARRIERS.index(barrier), team_world(), *operands)
    rows = enumerate(seen.read().reshape(pe.size, count))
    judge_links(pe, {rank: difference(row, pe.data(rank, count, "int32")) for rank, row in rows})


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_collective(pe, collective):
    root, handle, status = pe.size - 1, context_handles(pe), pe.allocate(1, "int32")
    for count in COUNTS:
        blocks = pe.size if collective == "alltoall" else 1
        # Small enough for no sum to overflow.
        sources = [
            pe.data(rank, blocks * count, "int16").astype("int32") for rank in range(pe.size)
        ]
        if collective == "sum_reduce":
            wanted = sum(sources)
        elif collective == "broadcast":
            wanted = sources[root]
        else:
            wanted = np.concatenate(
                [each.reshape(blocks, count)[pe.rank % blocks] for each in sources]
            )
        source, dest = (
            pe.share(sources[pe.rank]),
            pe.share([UNTOUCHED] * (wanted.size + 1), "int32"),
        )
        operands = (dest, source, count, root, handle, status)
        launch("collect", COLLECTIVES.index(collective), team_world(), *operands)
        pe.barrier()
        expect(status.read(), 0, "the status")
        # rocSHMEM does not say whether its broadcast writes the root's own dest.
        if (collective, pe.rank) != ("broadcast", root):
            expect(dest.read(), [*wanted, UNTOUCHED], f"the {collective} of {count} ints")
