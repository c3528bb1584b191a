"""Broadcast, alltoall, fcollect and reductions. The memory of a PE outside the team is spared."""

import functools

import numpy as np
import pytest

import rocshmem4py as shmem
from rocshmem4py.harness.pe import Shared, expect
from rocshmem4py.harness.teams import team_of

GUARD = 64
REDUCERS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

on_teams = pytest.mark.parametrize("shape", ["world", "even", "tail"])
in_sizes = pytest.mark.parametrize("nbytes", [1, 40_001])
in_forms = pytest.mark.parametrize("form", ["blocking", "stream"])


def call(name, form, *arguments):
    if form == "stream":
        getattr(shmem, f"rocshmem_{name}_on_stream")(*arguments, 0)
        shmem.hip_device_synchronize()
    else:
        getattr(shmem, f"rocshmem_{name}")(*arguments)


def blank(pe, nbytes):
    return pe.data(pe.size, nbytes + GUARD)


def expect_blocks(pe, dest, blocks, what):
    wanted = blank(pe, dest.count - GUARD)
    written = np.concatenate([wanted[:0], *blocks])
    wanted[: written.size] = written
    expect(dest.read(), wanted, what)


@on_teams
@in_sizes
@in_forms
def test_broadcast(pe, form, nbytes, shape):
    source, dest = pe.share(pe.data(pe.rank, nbytes)), pe.share(blank(pe, nbytes))
    with team_of(pe, shape) as (team, members):
        for root in sorted({0, len(members) - 1}):
            blocks = []
            if pe.rank in members:
                call("broadcastmem", form, team, dest.address, source.address, nbytes, root)
                blocks = [pe.data(members[root], nbytes)]
            # rocSHMEM does not say whether its broadcast writes the root's own dest.
            if (form, pe.rank, shmem.transport()) != ("stream", members[root], "rocshmem"):
                expect_blocks(pe, dest, blocks, f"dest after a broadcast from {root}")
            pe.barrier()


@on_teams
@in_sizes
@in_forms
def test_alltoall(pe, form, nbytes, shape):
    total = nbytes * pe.size
    source, dest = pe.share(pe.data(pe.rank, total)), pe.share(blank(pe, total))
    with team_of(pe, shape) as (team, members):
        blocks = []
        if pe.rank in members:
            call("alltoallmem", form, team, dest.address, source.address, nbytes)
            start = members.index(pe.rank) * nbytes
            blocks = [pe.data(rank, total)[start : start + nbytes] for rank in members]
        expect_blocks(pe, dest, blocks, "dest, as the call returns")
        pe.barrier()
        expect_blocks(pe, dest, blocks, "dest, once all have returned")


@on_teams
@in_sizes
def test_fcollect(pe, nbytes, shape):
    source, dest = pe.share(pe.data(pe.rank, nbytes)), pe.share(blank(pe, nbytes * pe.size))
    with team_of(pe, shape) as (team, members):
        blocks = []
        if pe.rank in members:
            shmem.rocshmem_fcollectmem(team, dest.address, source.address, nbytes)
            blocks = [pe.data(rank, nbytes) for rank in members]
        expect_blocks(pe, dest, blocks, "dest, as the call returns")
        pe.barrier()
        expect_blocks(pe, dest, blocks, "dest, once all have returned")


def operand(pe, rank, count, dtype):
    if dtype in INTEGERS:
        return pe.data(rank, count, dtype)
    return (pe.data(rank, count, "int32") / 2**30).astype(dtype)


@pytest.mark.parametrize("op", REDUCERS)
def test_reduce(pe, op):
    """Floats are combined in team order, so even their sums are exact."""
    count = 37
    source, dest = pe.share([0] * count, "int64"), pe.share([0] * (count + 1), "int64")
    floats = [] if op in ("and", "or", "xor") else ["float32", "float64"]
    for dtype in INTEGERS + floats:
        operands = [operand(pe, rank, count, dtype) for rank in range(pe.size)]
        mine, result = Shared(source.address, dtype, count), Shared(dest.address, dtype, count)
        with_guard = Shared(dest.address, dtype, count + 1)
        mine.write(operands[pe.rank])
        with_guard.write(7)
        shmem.reduce(result.typed(), mine.typed(), op)
        wanted = np.append(functools.reduce(REDUCERS[op], operands), np.array(7, dtype))
        expect(with_guard.read(), wanted, f"the {op} of {dtype}")


@on_teams
def test_large_reduce_in_place(pe, shape):
    count = 300_001
    values = pe.share(operand(pe, pe.rank, count, "float32"))
    with team_of(pe, shape) as (team, members):
        if pe.rank in members:
            shmem.reduce(values.typed(), values.typed(), "sum", team)
        pe.barrier()
        ranks = members if pe.rank in members else [pe.rank]
        wanted = functools.reduce(np.add, (operand(pe, rank, count, "float32") for rank in ranks))
        expect(values.read(), wanted, "the sums")
