"""Put and get, in each form, and the calls that order them."""

import resource

import numpy as np
import pytest

import rocshmem4py as shmem
from accel_testkit import unsupported
from rocshmem4py.harness import vendor
from rocshmem4py.harness.pe import expect
from rocshmem4py.harness.setups import starts_by_mpi

# Odd sizes at odd offsets, and sizes on both sides of where libraries change their method.
SPANS = [(0, 0), (1, 1), (7, 3), (8, 8), (4099, 5), ((64 << 10) + 1, 0), ((1 << 20) + 3, 1)]
GUARD = 64
FORMS = {"blocking": ("", ()), "nbi": ("_nbi", ()), "stream": ("_on_stream", (0,))}


@pytest.mark.parametrize(("nbytes", "offset"), SPANS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("direction", ["put", "get"])
def test_ring(pe, direction, form, nbytes, offset):
    total = nbytes + 2 * GUARD
    source, dest = pe.share(pe.data(pe.rank, total)), pe.share(pe.data(pe.size, total))
    suffix, stream = FORMS[form]
    call = getattr(shmem, f"rocshmem_{direction}mem{suffix}")
    peer = pe.right if direction == "put" else pe.left
    call(dest.at(GUARD + offset), source.at(GUARD), nbytes, peer, *stream)
    pe.settle()
    wanted = pe.data(pe.size, total)
    wanted[GUARD + offset :][:nbytes] = pe.data(pe.left, total)[GUARD:][:nbytes]
    expect(dest.read(), wanted, "dest and its margins")
    expect(source.read(), pe.data(pe.rank, total), "source")


def test_private_source_is_free_once_put_returns(pe):
    count = (1 << 20) + 5
    dest, source = pe.share(np.zeros(count, "uint8")), pe.data(pe.rank, count)
    shmem.put(dest.typed(), source, pe.right)
    source[:] = 0
    pe.settle()
    expect(dest.read(), pe.data(pe.left, count), "dest")


def test_get_from_every_pe(pe):
    source = pe.share(pe.data(pe.rank, 1000, "int32"))
    for rank in range(pe.size):
        expect(source.read(rank), pe.data(rank, 1000, "int32"), f"the array of PE {rank}")


@pytest.mark.parametrize("order", ["fence", "quiet"])
def test_later_put_wins(pe, order):
    count = 1 << 16
    first, second = pe.share([1] * count, "uint8"), pe.share([2] * 8, "uint8")
    dest = pe.share([0] * count, "uint8")
    for _ in range(8 * pe.effort):
        shmem.rocshmem_putmem_nbi(dest.address, first.address, count, pe.right)
        getattr(shmem, f"rocshmem_{order}")()
        shmem.rocshmem_putmem_nbi(dest.at(count - 8), second.address, 8, pe.right)
        shmem.rocshmem_quiet()
        expect(dest.read(pe.right)[-9:], [1] + [2] * 8, "the end of dest")


def test_target_need_not_call_the_library(pe):
    """PE 0 sits in a socket read until the others' operations on it are complete."""
    pe.require_atomics()
    words = pe.share([0] * 2 * pe.size, "int64")
    if pe.rank != 0:
        shmem.rocshmem_putmem(words.at(2 * pe.rank), np.array([7]), 8, 0)
        assert shmem.rocshmem_long_atomic_fetch_add(words.at(2 * pe.rank + 1), 8, 0) == 0
        assert shmem.rocshmem_long_atomic_compare_swap(words.at(2 * pe.rank + 1), 8, 9, 0) == 8
        shmem.rocshmem_quiet()
    pe.barrier()
    expect(words.read(0), [0, 0] + [7, 9] * (pe.size - 1), "the words of PE 0")


@pytest.mark.parametrize("form", FORMS)
def test_nothing_between_null_pointers(pe, form):
    """An empty tensor has no address. The put after it must not meet an error that it left."""
    word = pe.share([pe.rank + 1, 0], "int64")
    suffix, stream = FORMS[form]
    for direction in ("put", "get"):
        getattr(shmem, f"rocshmem_{direction}mem{suffix}")(0, 0, 0, pe.right, *stream)
    shmem.rocshmem_putmem_on_stream(word.at(1), word.address, 8, pe.right, 0)
    pe.settle()
    expect(word.read(), [pe.rank + 1, pe.left + 1], "the words")


@pytest.mark.configurations("rocshmem-1")
def test_nbi_put_without_our_workaround(pe):
    if starts_by_mpi(pe.run):
        unsupported("MPI started this job, so there is nothing to work around")
    words = pe.share([7, 0], "int64")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the known abort needs no core file
    vendor.putmem_nbi(words.at(1), words.address, 8, pe.rank)
    pe.settle()
    expect(words.read(), [7, 7], "the words")
