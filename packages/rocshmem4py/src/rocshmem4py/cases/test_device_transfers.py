"""Puts and gets from kernels, between every pair of PEs."""

import os

import numpy as np
import pytest

import rocshmem4py as shmem
from accel_testkit import unsupported
from rocshmem4py.harness.kernels import context_handles, judge_links, launch
from rocshmem4py.harness.pe import difference, expect
from rocshmem4py.harness.setups import names_of

pytestmark = pytest.mark.configurations(*names_of(lambda setup: setup.runs_kernels))

CALLS = [
    *(
        f"{call}{nbi}{scope}"
        for call in ("putmem", "getmem")
        for nbi in ("", "_nbi")
        for scope in ("", "_wave", "_wg")
    ),
    *(f"{element}_put_nbi{scope}" for element in ("schar", "int") for scope in ("", "_wave")),
]
# Around the widths of a load, a wave and a workgroup.
COUNTS = [1, 2, 3, 7, 15, 17, 63, 64, 65, 127, 129, 255, 1021, 1024, 4099, 16411]
DEFAULT_CONTEXTS = 32


def lay_out_pieces():
    """Rows of (place in dest, place in source, count), which leave gaps, and the length of all."""
    pieces, start = [], 0
    for index, count in enumerate(COUNTS):
        pieces.append((start + index % 4, start + index % 5, count))
        start += (count + 31) // 16 * 16
    return pieces, start


@pytest.mark.parametrize("call", CALLS)
def test_odd_sizes_and_offsets(pe, call):
    dtype = "int32" if call.startswith("int") else "int8"
    pieces, row = lay_out_pieces()

    def message(sender, receiver):
        return pe.data(sender * pe.size + receiver, row, dtype)

    source = pe.share(np.concatenate([message(pe.rank, rank) for rank in range(pe.size)]))
    dest = pe.share(np.concatenate([~message(rank, pe.rank) for rank in range(pe.size)]))
    launch(call, dest, source, row, pe.share(np.ravel(pieces), "int64"), len(pieces), groups=2)
    pe.barrier()
    problems = {}
    for sender, found in enumerate(dest.read().reshape(pe.size, row)):
        sent = message(sender, pe.rank)
        wanted = ~sent
        for dest_at, source_at, count in pieces:
            wanted[dest_at : dest_at + count] = sent[source_at : source_at + count]
        problems[sender] = difference(found, wanted)
    judge_links(pe, problems)


def test_quiet_completes_a_get(pe):
    count = 1001
    source = pe.share(pe.data(pe.rank, count, "uint64"))
    seen, dest = (pe.share(np.zeros(count, "uint64")) for _ in range(2))
    launch("get_quiet_read", seen, dest, source, count, pe.left)
    pe.barrier()
    expect(seen.read(), pe.data(pe.left, count, "uint64"), "what the kernel read after quiet")


def test_store_through_a_peer_pointer(pe):
    cells, is_mapped = (pe.share(np.zeros(pe.size, "int32")) for _ in range(2))
    launch("store_through_pointers", cells, is_mapped)
    mapped = pe.gather(is_mapped.read())
    for rank in set(range(pe.size)) - {pe.rank}:
        on_host = bool(shmem.rocshmem_ptr(cells.address, rank))
        assert mapped[pe.rank][rank] == on_host, f"the host and the kernel differ on PE {rank}"
    if not np.any(mapped):
        unsupported("no PE has another's memory mapped")
    wanted = [(rank + 1) * mapped[rank][pe.rank] for rank in range(pe.size)]
    expect(cells.read(), wanted, "the stores", "from PE {}".format)


def test_more_workgroups_than_contexts(pe):
    """One that is refused takes the default context. The second launch needs the first's back."""
    groups, piece = int(os.environ.get("ROCSHMEM_MAX_NUM_CONTEXTS") or DEFAULT_CONTEXTS) + 8, 515
    handles, has_own = context_handles(pe, groups), pe.allocate(groups, "int32")
    source = pe.share(pe.data(pe.rank, groups * piece))
    for lap in ("first", "second"):
        dest = pe.share(np.zeros(source.count, "uint8"))
        launch("put_slices", dest, source, piece, 1, pe.right, handles, has_own, groups=groups)
        pe.barrier()
        expect(dest.read(), pe.data(pe.left, source.count), f"the {lap} launch's data")
        assert has_own.read().any(), f"no workgroup of the {lap} launch got a context"
