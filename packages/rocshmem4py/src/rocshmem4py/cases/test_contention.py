"""Each atomic with all PEs on one word, which lives on PE 0."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from accel_testkit import unsupported
from rocshmem4py import rocshmem_quiet, rocshmem_sync_all, set_hip_device_from_env
from rocshmem4py.harness.atomics import DTYPES, INTEGERS, atomic, fetches, limits, pairs, wrap
from rocshmem4py.harness.pe import expect


@pytest.mark.parametrize(("ctype", "op"), pairs("add", "fetch_add", "inc", "fetch_inc"))
def test_no_update_is_lost(pe, ctype, op):
    """The count wraps around on the way. What the fetching forms return are unique tickets."""
    start = limits(ctype)[1] - 5
    step = 3 if "add" in op else 1
    word = pe.share([start], DTYPES[ctype])
    call, arguments = atomic(ctype, op), (word.address, step, 0) if step > 1 else (word.address, 0)
    mine = [call(*arguments) for _ in pe.race()]
    rocshmem_quiet()
    everyone = pe.gather(
        np.array(mine if fetches(op) else [0] * len(mine), word.dtype), to_all=False
    )
    if pe.rank != 0:
        return
    tickets = np.concatenate(everyone)
    total = wrap(ctype, start + step * len(tickets))
    expect(word.read(), total, f"the counter after {len(tickets)} updates")
    if fetches(op):
        steps = np.arange(len(tickets), dtype=word.dtype) * word.dtype.type(step)
        wanted = np.sort(steps + word.dtype.type(start))
        expect(np.sort(tickets), wanted, "the tickets")


@pytest.mark.parametrize("ctype", ["uint32", "uint64"])
def test_different_operations_exclude_each_other(pe, ctype):
    """A library may do one in hardware and another under a lock. The count is in the low bits."""
    word, top = pe.share([0], DTYPES[ctype]), limits(ctype)[1] // 2 + 1
    add, swap, xor = (atomic(ctype, op) for op in ("fetch_add", "compare_swap", "fetch_xor"))
    added = flips = 0
    for _ in pe.race():
        guess = add(word.address, 1, 0) + 1
        added += 2 if swap(word.address, guess, guess + 1, 0) == guess else 1
        xor(word.address, top, 0)
        flips += 1
    rocshmem_quiet()
    added, flips = np.sum(pe.gather((added, flips)), axis=0).tolist()
    expect(word.read(0), added + flips % 2 * top, "the word")


@pytest.mark.parametrize(("ctype", "op"), pairs("swap"))
def test_each_swapped_token_comes_out_once(pe, ctype, op):
    word = pe.share([0], DTYPES[ctype])
    swap = atomic(ctype, op)
    taken = [swap(word.address, 1 + lap * pe.size + pe.rank, 0) for lap in pe.race()]
    rocshmem_quiet()
    everyone = pe.gather(np.array(taken, word.dtype), to_all=False)
    if pe.rank != 0:
        return
    given = [1 + np.arange(len(laps)) * pe.size + rank for rank, laps in enumerate(everyone)]
    found = np.concatenate([word.read(), *everyone])
    expect(np.sort(found), np.sort(np.concatenate([[0], *given])), "the tokens")


@pytest.mark.parametrize(("ctype", "op"), pairs("set", "fetch"))
def test_no_word_is_torn(pe, ctype, op):
    """Each value is one byte, repeated. With `fetch`, half of the PEs only read."""
    if 2 * pe.size + 1 > 0x7F:
        unsupported("there are not enough bytes for two values on each PE")
    dtype = np.dtype(DTYPES[ctype])
    values = (
        np.arange(1, 2 * pe.size + 2, dtype="uint8").repeat(dtype.itemsize).view(dtype).tolist()
    )
    word = pe.share(values[-1:], dtype)
    store, load = atomic(ctype, "set"), atomic(ctype.replace("longlong", "long"), "fetch")
    seen = set()
    for lap in pe.race():
        if op == "set" or pe.rank % 2 == 0:
            store(word.address, values[2 * pe.rank + lap % 2], 0)
        seen.add(load(word.address, 0))
    pe.settle()
    assert seen <= set(values), f"no PE stored {seen - set(values)}"
    assert load(word.address, 0) in values[:-1], "no store arrived"


@pytest.mark.parametrize(
    ("ctype", "op"), pairs("and", "fetch_and", "or", "fetch_or", "xor", "fetch_xor")
)
def test_each_pe_keeps_its_own_bit(pe, ctype, op):
    """An update that is not atomic writes back stale bits of the others."""
    ones = limits(ctype)[1]
    spacing = ones.bit_length() // pe.size
    if spacing == 0:
        unsupported(f"a {ctype} has fewer bits than the job has PEs")
    bit = (ones + 1) >> (1 + spacing * pe.rank)
    word = pe.share([0], DTYPES[ctype])
    prefix = "fetch_" if fetches(op) else ""
    if "xor" in op:
        steps = [(atomic(ctype, op), bit)] * 2
    else:
        steps = [(atomic(ctype, prefix + "or"), bit), (atomic(ctype, prefix + "and"), ones ^ bit)]
    load = atomic(ctype, "fetch")
    for lap in pe.race():
        for (call, operand), before in zip(steps, (0, bit), strict=True):
            old = call(word.address, operand, 0)
            assert old is None or old & bit == before, f"in lap {lap}, {op} returned {old:#x}"
            rocshmem_quiet()
            now = load(word.address, 0)
            assert now & bit != before, f"in lap {lap}, bit {bit:#x} flipped back: {now:#x}"
    pe.settle()
    expect(word.read(0), 0, "the word at the end")


@pytest.mark.parametrize("ctype", INTEGERS)
def test_one_compare_swap_wins(pe, ctype):
    words = pe.share([0] * 16 * pe.effort, DTYPES[ctype])
    compare_swap = atomic(ctype, "compare_swap")
    returned = []
    for index in range(words.count):
        rocshmem_sync_all()
        returned.append(compare_swap(words.at(index), 0, pe.rank + 1, 0))
    everyone = pe.gather(returned)
    for index, winner in enumerate(words.read(0).tolist()):
        told = [theirs[index] for theirs in everyone]
        wanted = [0 if rank + 1 == winner else winner for rank in range(pe.size)]
        assert winner, f"nobody won round {index}"
        assert told == wanted, f"PE {winner - 1} won round {index}, but the PEs were told {told}"


@pytest.mark.parametrize("ctype", INTEGERS)
def test_a_lock_excludes(pe, ctype):
    """It guards a plain get and put. A PE that finds it taken tries again in its next lap."""
    lock, counter = pe.share([0], DTYPES[ctype]), pe.share([0], "int64")
    compare_swap = atomic(ctype, "compare_swap")
    entries = 0
    for _ in pe.race():
        if compare_swap(lock.address, 0, pe.rank + 1, 0) == 0:
            counter.write(counter.read(0) + 1, 0)
            entries += 1
            holder = compare_swap(lock.address, pe.rank + 1, 0, 0)
            assert holder == pe.rank + 1, f"the lock was held by this PE, but read {holder}"
    total = sum(pe.gather(entries))
    assert total, "no PE got the lock"
    expect(counter.read(0), total, "the guarded counter")


def test_threads_draw_tickets_of_their_own(pe):
    word, fetch_inc = pe.share([0], "int64"), atomic("long", "fetch_inc")
    with ThreadPoolExecutor(2, initializer=set_hip_device_from_env) as pool:
        mine = list(pool.map(lambda _: fetch_inc(word.address, 0), range(100 * pe.effort)))
    tickets = np.sort(np.concatenate(pe.gather(mine)))
    expect(tickets, np.arange(tickets.size), "the tickets")
