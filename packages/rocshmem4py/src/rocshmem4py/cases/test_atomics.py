"""Each atomic alone, against its model."""

import itertools

import numpy as np
import pytest

import rocshmem4py
from rocshmem4py.harness.atomics import (
    DTYPES,
    OPERATIONS,
    atomic,
    edge_values,
    fetches,
    pairs,
    wrap,
)
from rocshmem4py.harness.pe import expect


def trials(ctype, op):
    """(old value, operands) for every pair of edge values."""
    edges = edge_values(ctype)
    operands = OPERATIONS[op].operands
    if operands == 0:
        return [(old, ()) for old in edges]
    if operands == 1:
        return [(old, (value,)) for old, value in itertools.product(edges, edges)]
    return [(old, (cond, wrap(ctype, ~old))) for old, cond in itertools.product(edges, edges)]


def share_of(everything, rank, size):
    """The PEs divide the trials. Their shares are of one length, so a few trials run twice."""
    each = -(-len(everything) // size)
    return [everything[(rank + step * size) % len(everything)] for step in range(each)]


@pytest.mark.parametrize(("ctype", "op"), pairs())
def test_edge_values(pe, ctype, op):
    """Every trial has a word of its own on the next PE, between two that must stay as they are."""
    made, hosted = (share_of(trials(ctype, op), rank, pe.size) for rank in (pe.rank, pe.left))
    memory = pe.data(pe.rank, 3 * len(hosted), DTYPES[ctype])
    memory[1::3] = [old for old, _ in hosted]
    shared = pe.share(memory)
    call = atomic(ctype, op)
    returned = [
        call(shared.at(3 * index + 1), *operands, pe.right)
        for index, (_, operands) in enumerate(made)
    ]
    pe.settle()

    def describe(old, operands):
        return f"{op}({', '.join(map(str, operands))}) on {old}"

    def place(index):
        return f"{('below', 'after', 'above')[index % 3]} {describe(*hosted[index // 3])}"

    memory[1::3] = [wrap(ctype, OPERATIONS[op].model(old, *operands)) for old, operands in hosted]
    expect(shared.read(), memory, "memory", place)
    olds = [old for old, _ in made]
    assert set(map(type, returned)) == {type(olds[0] if fetches(op) else None)}, returned
    if fetches(op):
        results = np.array(returned, shared.dtype)
        expect(results, olds, "results", lambda index: f"of {describe(*made[index])}")


@pytest.mark.parametrize("ctype", ["int", "uint64"])
def test_each_pe_is_reached(pe, ctype):
    shared = pe.share([0] * pe.size, DTYPES[ctype])
    for target in range(pe.size):
        atomic(ctype, "add")(shared.at(pe.rank), 100 * target + pe.rank + 1, target)
    pe.settle()
    expect(shared.read(), 100 * pe.rank + np.arange(pe.size) + 1, "the sums")


def test_exactly_these_exist(pe):
    pe.require_atomics()  # or this area would have a pass where no atomic works
    names = sorted(f"rocshmem_{ctype}_atomic_{op}" for ctype, op in pairs())
    assert len(names) == 69
    assert names == list(rocshmem4py._AMO_NAMES)
