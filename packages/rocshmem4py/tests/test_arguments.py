"""Each bad argument raises an exception that names the cause, and changes nothing."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rocshmem4py as shmem
from rocshmem4py import AddressError, AllocationError, RankError, StateError
from rocshmem4py.harness.atomics import DTYPES, INTEGERS, atomic, limits

# call, with rocshmem_ left out and p for 64 symmetric bytes: the exception, and part of its text
REFUSALS = {
    "int_atomic_add(p, 1, 1)": (RankError, "pe 1 is not in this job, whose PEs are 0 to 0"),
    "putmem(p, ones, 8, -1)": (RankError, "pe -1"),
    "ptr(p, 9)": (RankError, "pe 9"),
    "barrier(77)": (RankError, "team 77"),
    "broadcastmem(0, p, p + 8, 8, 1)": (RankError, "pe_root 1"),
    "fcollectmem(-1, p, p + 8, 8)": (RankError, "not a member"),
    "team_split_strided(0, 0, 1, 2)": (RankError, "does not fit"),
    "team_split_strided(0, 0, 1, 0)": (RankError, "does not fit"),
    "long_atomic_inc(ones, 0)": (AddressError, "outside the symmetric heap"),
    "long_atomic_inc(0, 0)": (AddressError, "outside the symmetric heap"),
    "long_atomic_inc(p + 64, 0)": (AddressError, "overruns"),
    "long_atomic_inc(p + 4, 0)": (AddressError, "misaligned"),
    "int_atomic_inc(p + 2, 0)": (AddressError, "multiple of 4"),
    "putmem(p + 60, ones, 8, 0)": (AddressError, "8 bytes at offset 60 of 64"),
    "putmem(p, ones, 16, 0)": (AddressError, "source holds 8 bytes"),
    "putmem(p, 0, 8, 0)": (AddressError, "source 0 is not a valid address"),
    "getmem(ones, ones, 8, 0)": (AddressError, "outside the symmetric heap"),
    "putmem_signal(p, ones, 8, p + 9, 1, 0, 0)": (AddressError, "sig_addr"),
    "int_atomic_fetch(freed, 0)": (AddressError, "already freed"),
    "putmem(p, freed, 8, 0)": (AddressError, "already freed"),
    "free(freed)": (AddressError, "already freed"),
    "free(p + 8)": (AddressError, "not the start"),
    "alltoallmem(0, p, p + 4, 8)": (AddressError, "overlap"),
    "int_atomic_set(p, 2**31, 0)": (OverflowError, "value 2147483648 is out of range"),
    "uint64_atomic_set(p, -1, 0)": (OverflowError, "from 0 to 18446744073709551615"),
    "long_atomic_compare_swap(p, 2**63, 1, 0)": (OverflowError, "cond"),
    "float_atomic_set(p, 1e39, 0)": (OverflowError, "out of range"),
    "putmem(p, ones, -1, 0)": (OverflowError, "nelems -1"),
    "malloc(-1)": (OverflowError, "size -1"),
    "malloc(0)": (AllocationError, "0 bytes"),
    "malloc(2**20)": (AllocationError, "exhausted"),
    "malloc(2**64 - 1)": (AllocationError, "exhausted"),
    "calloc(2**40, 2**40)": (AllocationError, "count times size"),
    "align(24, 8)": (AllocationError, "power of two"),
    "align(2**30, 8)": (AllocationError, "above the limit"),
    "int_atomic_set(p, 1.0, 0)": (TypeError, "value must be an integer, not float"),
    "double_atomic_set(p, '1', 0)": (TypeError, "a real number"),
    "int_atomic_set('p', 1, 0)": (TypeError, "dest must be an address"),
    "int_atomic_inc(ones, 0)": (TypeError, "int64 elements"),
    "int_atomic_set(p, 1)": (TypeError, "missing argument 'pe'"),
    "int_atomic_inc(p, 0, 0)": (TypeError, "too many"),
    "int_atomic_inc(p, dest=p)": (TypeError, "repeated"),
    "int_atomic_inc(p, rank=0)": (TypeError, "unexpected"),
    "putmem(p, np.array([None]), 8, 0)": (TypeError, "Python objects"),
    "putmem(p, np.ones(4)[::2], 8, 0)": (ValueError, "contiguous"),
    "getmem(np.frombuffer(bytes(8)), p, 8, 0)": (ValueError, "read-only"),
    "getmem(bytes(8), p, 8, 0)": (ValueError, "read-only"),
    "putmem_signal(p, ones, 8, p + 8, 1, 2, 0)": (ValueError, "sig_op 2"),
    "putmem_on_stream(p, ones, 8, 0, 1234)": (ValueError, "stream must be 0"),
    "int_test(p, 6, 0)": (ValueError, "cmp 6"),
    "int_wait_until(p, 0, 1, -1)": (ValueError, "timeout"),
    "int_wait_until(p, 0, 1, 0.01)": (TimeoutError, "== 1, and it is still 0"),
    "get_device_ctx()": (NotImplementedError, "needs a GPU"),
    "init()": (StateError, "already initialized"),
}


@pytest.mark.parametrize("call", REFUSALS)
def test_refusal(block, call):
    freed = shmem.rocshmem_align(4096, 8)
    shmem.rocshmem_free(freed)
    names = {**vars(shmem), "np": np, "p": block, "freed": freed, "ones": np.ones(1, "int64")}
    error, text = REFUSALS[call]
    with pytest.raises(error, match=re.escape(text)):
        eval(f"rocshmem_{call}", names)
    after = bytearray(64)
    shmem.rocshmem_getmem(after, block, 64, 0)
    assert not any(after)


def test_no_bytes_need_no_address(block):
    shmem.rocshmem_putmem(0, 0, 0, 0)
    shmem.rocshmem_getmem_on_stream(0, 0, 0, 0, 0)
    shmem.rocshmem_alltoallmem_on_stream(0, 0, 0, 0, 0)
    shmem.rocshmem_broadcastmem(0, 0, 0, 0, 0)
    shmem.reduce(np.empty(0), np.empty(0))
    shmem.rocshmem_putmem_signal(0, 0, 0, block, 3, shmem.ROCSHMEM_SIGNAL_SET, 0)
    assert shmem.rocshmem_uint64_atomic_fetch(block, 0) == 3


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefdgF", ">i4", "S3"])
def test_array_is_read_as_its_buffer_is(dtype):
    for array in (np.zeros((2, 3), dtype), np.zeros((), dtype), np.zeros((0, 2), dtype)):
        assert shmem._core._describe(array, "a") == shmem._core._describe(memoryview(array), "a")


def test_keywords_and_numpy_scalars(block):
    shmem.rocshmem_int_atomic_set(pe=np.int8(0), value=np.int64(-3), dest=np.uint64(block))
    assert shmem.rocshmem_int_atomic_compare_swap(block, cond=-3, value=4, pe=0) == -3
    assert shmem.rocshmem_int_wait_until(block, shmem.ROCSHMEM_CMP_GT, 0, timeout=0) == 4


@pytest.mark.parametrize("ctype", INTEGERS)
def test_exactly_the_range_of_the_type_is_taken(block, ctype):
    lowest, highest = limits(ctype)
    for value in (lowest, highest):
        atomic(ctype, "set")(block, value, 0)
        assert atomic(ctype, "fetch")(block, 0) == value
    for value in (lowest - 1, highest + 1, 2**64 + np.dtype(DTYPES[ctype]).itemsize, -(10**5000)):
        with pytest.raises(OverflowError, match="out of range"):
            atomic(ctype, "set")(block, value, 0)


def test_only_live_bytes_can_be_reached(alone):
    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.integers(-3, 300), max_size=20))
    def check(steps):
        live, edges = {}, set()
        for step in steps:
            if step > 0:
                live[address := shmem.rocshmem_malloc(step)] = step
                edges |= {address - 1, address, address + step - 1, address + step}
            elif live:
                shmem.rocshmem_free(address := list(live)[step % len(live)])
                del live[address]
        for edge in edges:
            holders = [start for start, size in live.items() if start <= edge < start + size]
            assert len(holders) <= 1
            if holders:
                shmem.rocshmem_putmem(edge, b"x", 1, 0)
            else:
                with pytest.raises(AddressError):
                    shmem.rocshmem_putmem(edge, b"x", 1, 0)
        for address in live:
            shmem.rocshmem_free(address)

    check()
    assert shmem.rocshmem_malloc(1 << 20)


def test_registration(alone):
    memory = np.zeros(100, "uint8")
    assert shmem.rocshmem_buffer_register(memory, 50) == shmem.ROCSHMEM_SUCCESS
    assert shmem.rocshmem_buffer_register(memory[49:], 10) != 0
    assert shmem.rocshmem_buffer_register(memory[50:], 0) != 0
    assert shmem.rocshmem_buffer_register(0, 8) != 0
    assert shmem.rocshmem_buffer_register(memory[50:], 50) == 0
    assert shmem.rocshmem_buffer_unregister(memory) == 0
    assert shmem.rocshmem_buffer_unregister(memory) != 0
    shmem.rocshmem_buffer_unregister_all()
    assert shmem.rocshmem_buffer_unregister(memory[50:]) != 0
