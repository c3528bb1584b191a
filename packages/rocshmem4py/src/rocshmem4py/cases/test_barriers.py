"""No PE leaves a barrier before the last has entered it."""

import time

import numpy as np
import pytest

import rocshmem4py as shmem
from rocshmem4py.harness.pe import expect

WORLD = shmem.ROCSHMEM_TEAM_WORLD
BARRIERS = {
    "barrier_all": (),
    "barrier": (WORLD,),
    "barrier_all_on_stream": (0,),
    "barrier_on_stream": (WORLD, 0),
}
SYNCS = {
    "sync_all": (),
    "team_sync": (WORLD,),
    "sync_all_on_stream": (0,),
    "team_sync_on_stream": (WORLD, 0),
}
ON_STREAM = [name for name in BARRIERS | SYNCS if name.endswith("_on_stream")]


def enter(name):
    getattr(shmem, f"rocshmem_{name}")(*(BARRIERS | SYNCS)[name])
    # After a blocking form, this would complete what the barrier itself has not.
    if name in ON_STREAM:
        shmem.hip_device_synchronize()


@pytest.mark.parametrize("name", BARRIERS | SYNCS)
def test_waits_for_each_latecomer(pe, name):
    for late in range(pe.size):
        pe.barrier()
        if pe.rank == late:
            time.sleep(0.005)
        entered = pe.now()
        enter(name)
        _, left = pe.now()
        early = max(moment for node, moment in pe.gather(entered) if node == pe.node) - left
        assert early <= 0, f"left {early / 1e6:.3f} ms before the last PE entered"


@pytest.mark.parametrize("name", ["barrier_all", "barrier"])
def test_completes_puts_and_atomics(pe, name):
    count = 1 << 14
    source, dest = pe.share([0] * count, "int64"), pe.share([0] * count, "int64")
    arrivals = pe.share([0], "int64")
    for lap in range(1, 8 * pe.effort + 1):
        source.write(lap)
        shmem.rocshmem_putmem_nbi(dest.address, source.address, dest.nbytes, pe.right)
        shmem.rocshmem_long_atomic_inc(arrivals.address, 0)
        enter(name)
        expect(dest.read(), np.full(count, lap), f"the data after barrier {lap}")
        expect(arrivals.read(0), lap * pe.size, f"the count after barrier {lap}")
        enter(name)


def test_back_to_back(pe):
    """A fast PE can be in the next barrier while a slow one is still in this."""
    lap_of = pe.share([0], "int64")
    for lap in range(1, 50 * pe.effort):
        shmem.rocshmem_long_atomic_set(lap_of.address, lap, pe.rank)
        shmem.rocshmem_barrier_all()
        theirs = shmem.rocshmem_long_atomic_fetch(lap_of.address, pe.right)
        assert theirs in (lap, lap + 1), f"after barrier {lap}, PE {pe.right} is at {theirs}"


@pytest.mark.parametrize("name", ["barrier_all", "barrier"])
def test_completes_an_atomic_that_nothing_else_would(pe, name):
    """Until PE 0 has looked, no PE makes another call that could complete its atomic."""
    arrivals = pe.share([0], "int64")
    for lap in range(1, 4 * pe.effort + 1):
        shmem.rocshmem_long_atomic_inc(arrivals.address, 0)
        enter(name)
        if pe.rank == 0:
            expect(arrivals.read(), lap * pe.size, f"the count after barrier {lap}")
        pe.barrier()


@pytest.mark.parametrize("name", ["barrier_all_on_stream", "barrier_on_stream"])
def test_completes_stream_puts(pe, name):
    source, dest = pe.share([0] * 1024, "int64"), pe.share([0] * 1024, "int64")
    for lap in range(1, 4 * pe.effort + 1):
        source.write(lap)
        shmem.rocshmem_putmem_on_stream(dest.address, source.address, dest.nbytes, pe.right, 0)
        enter(name)
        expect(dest.read(), np.full(dest.count, lap), f"the data after barrier {lap}")
        pe.barrier()
