"""Each atomic alone, against its model."""

import itertools

import numpy as np
import pytest

import rocshmem4py
from rocshmem4py.suite.atomics import DTYPES, OPERATIONS, atomic, edge_values, fetches, pairs, wrap
from rocshmem4py.suite.pe import expect


def trials(ctype, op):
    """(old value, operands) for every pair of edge values."""
    edges = edge_values(ctype)
    operands = OPERATIONS[op].operands
    if operands == 0:
        return [(old, ()) for old in edges]
    if operands == 1:
        return [(old, (value,)) for old, value in itertools.product(edges, edges)]
    return [(old, (cond, wrap(ctype, ~old))) for old, cond in itertools.product(edges, edges)]


@pytest.mark.parametrize(("ctype", "op"), pairs())
def test_edge_values(pe, ctype, op):
    """Every trial has a word of its own, between two that must stay as they are."""
    cases = trials(ctype, op)
    olds = [old for old, _ in cases]

    def memory(rank, words):
        values = pe.data(rank, 3 * len(cases), DTYPES[ctype])
        values[1::3] = words
        return values

    shared = pe.share(memory(pe.rank, olds))
    call = atomic(ctype, op)
    returned = [
        call(shared.at(3 * index + 1), *operands, pe.right)
        for index, (_, operands) in enumerate(cases)
    ]
    pe.settle()

    news = [wrap(ctype, OPERATIONS[op].model(old, *operands)) for old, operands in cases]

    def trial(index):
        old, operands = cases[index]
        return f"{op}({', '.join(map(str, operands))}) on {old}"

    def place(index):
        return f"{('below', 'after', 'above')[index % 3]} {trial(index // 3)}"

    expect(shared.read(), memory(pe.rank, news), "memory", place)
    assert set(map(type, returned)) == {type(olds[0] if fetches(op) else None)}, returned
    if fetches(op):
        expect(np.array(returned, shared.dtype), olds, "results", lambda at: f"of {trial(at)}")


@pytest.mark.parametrize("ctype", ["int", "uint64"])
def test_each_pe_is_reached(pe, ctype):
    shared = pe.share([0] * pe.size, DTYPES[ctype])
    for target in range(pe.size):
        atomic(ctype, "add")(shared.at(pe.rank), 100 * target + pe.rank + 1, target)
    pe.settle()
    expect(shared.read(), 100 * pe.rank + np.arange(pe.size) + 1, "the sums")


def test_exactly_these_exist(pe):
    names = sorted(f"rocshmem_{ctype}_atomic_{op}" for ctype, op in pairs())
    assert len(names) == 69
    assert names == list(rocshmem4py._AMO_NAMES)
