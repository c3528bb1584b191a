"""Put-with-signal, wait_until and test."""

import operator
import time

import numpy as np
import pytest

import rocshmem4py as shmem
from rocshmem4py.harness import vendor
from rocshmem4py.harness.atomics import DTYPES, NUMBERS, atomic, edge_values
from rocshmem4py.harness.pe import Shared, expect

COMPARISONS = {
    getattr(shmem, f"ROCSHMEM_CMP_{name.upper()}"): getattr(operator, name)
    for name in ("eq", "ne", "gt", "ge", "lt", "le")
}


def put_signal(form, dest, source, nbytes, signal, value, op, target):
    if form == "stream":
        shmem.rocshmem_putmem_signal_on_stream(dest, source, nbytes, signal, value, op, target, 0)
    elif form == "blocking":
        shmem.rocshmem_putmem_signal(dest, source, nbytes, signal, value, op, target)
    else:
        shmem.rocshmem_putmem_nbi(dest, source, nbytes, target)
        shmem.rocshmem_fence()
        update = "set" if op == shmem.ROCSHMEM_SIGNAL_SET else "add"
        atomic("uint64", update)(signal, value, target)


def wait_for(form, signal, value):
    if form == "stream":
        shmem.rocshmem_signal_wait_until_on_stream(signal, shmem.ROCSHMEM_CMP_EQ, value, 0)
        shmem.hip_device_synchronize()
    else:
        assert shmem.rocshmem_signal_wait_until(signal, shmem.ROCSHMEM_CMP_EQ, value) == value


@pytest.mark.parametrize("nbytes", [8, 1 << 20])
@pytest.mark.parametrize("form", ["blocking", "stream", "fence"])
def test_data_arrives_before_its_signal(pe, form, nbytes):
    """A message goes round the ring, so each receiver is already waiting when it is sent."""
    if form == "fence":
        pe.require_atomics()
    count = nbytes // 8
    source, dest = pe.share(np.zeros(count, "int64")), pe.share(np.zeros(count, "int64"))
    signal, tail = pe.share([0], "uint64"), Shared(dest.at(count - 1), "int64", 1)

    def receive(lap):
        wait_for(form, signal.address, lap)
        # The end of a copy is the last to arrive, and one word is the quickest to look at.
        expect(tail.read(), lap, f"the last word, once signal {lap} is seen")
        expect(dest.read(), np.full(count, lap), f"the data, once signal {lap} is seen")

    for lap in range(1, 4 * pe.effort + 1):
        source.write(lap)
        if pe.rank != 0:
            receive(lap)
        message = (dest.address, source.address, nbytes)
        put_signal(form, *message, signal.address, lap, shmem.ROCSHMEM_SIGNAL_SET, pe.right)
        if pe.rank == 0:
            receive(lap)
        pe.settle()


@pytest.mark.parametrize("form", ["blocking", "stream"])
def test_added_signals_count_the_senders(pe, form):
    block, step = 1000, (1 << 32) + 1
    source, dest = pe.share(pe.data(pe.rank, block)), pe.share([0] * block * pe.size, "uint8")
    signal = pe.share([5, 0, 5], "uint64")
    message = (dest.at(block * pe.rank), source.address, block)
    put_signal(form, *message, signal.at(1), step, shmem.ROCSHMEM_SIGNAL_ADD, 0)
    if pe.rank == 0:
        wait_for(form, signal.at(1), step * pe.size)
        wanted = np.concatenate([pe.data(rank, block) for rank in range(pe.size)])
        expect(dest.read(), wanted, "the blocks")
        expect(signal.read(), [5, step * pe.size, 5], "the signal and its neighbours")
    pe.settle()


@pytest.mark.parametrize("ctype", NUMBERS)
def test_comparisons(pe, ctype):
    edges = edge_values(ctype)[:5]
    words = pe.share(edges, DTYPES[ctype])
    check = getattr(shmem, f"rocshmem_{ctype}_test")
    for index, held in enumerate(edges):
        for value in edges:
            for cmp, model in COMPARISONS.items():
                found = check(words.at(index), cmp, value)
                assert found is model(held, value), f"{held} {model.__name__} {value} is {found}"


@pytest.mark.parametrize("ctype", NUMBERS)
def test_wait_outlasts_other_values(pe, ctype):
    pe.require_atomics()
    word = pe.share([0], DTYPES[ctype])
    if pe.rank == 0:
        for value in (1, 2, 3):
            time.sleep(0.002)
            for target in range(pe.size):
                atomic(ctype, "set")(word.address, value, target)
            shmem.rocshmem_quiet()
    seen = getattr(shmem, f"rocshmem_{ctype}_wait_until")(word.address, shmem.ROCSHMEM_CMP_GT, 2)
    assert seen == 3, f"the wait for more than 2 returned {seen}"


@pytest.mark.parametrize("form", ["blocking", "stream"])
def test_bare_signal(pe, form):
    """A put of no bytes, between null pointers, is how a signal is sent alone."""
    signal = pe.share([5, 0, 5], "uint64")
    put_signal(form, 0, 0, 0, signal.at(1), 7, shmem.ROCSHMEM_SIGNAL_ADD, pe.right)
    pe.settle()
    expect(signal.read(), [5, 7, 5], "the signal and its neighbours")


@pytest.mark.configurations("rocshmem-1")
def test_bare_signal_without_our_workaround(pe):
    signal = pe.share([0], "uint64")
    vendor.set_signal(signal.address, 7, pe.rank)
    pe.settle()
    expect(signal.read(), 7, "the signal")
