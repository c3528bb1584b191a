"""Every collective, over types, reductions and sizes."""

import pytest
import torch

from npu_collective_tests.collectives import COLLECTIVES
from npu_collective_tests.values import PERIOD

MIB = 2**20
REDUCED_TYPES = ["float32", "float16", "bfloat16", "int8", "int32", "int64"]
REDUCING = [name for name, collective in COLLECTIVES.items() if collective.reduces]
# torch_npu may hand this one to HcclReduceScatterV, which takes no int64 or product on a 910B.
UNEVEN = "reduce_scatter_uneven"


def types_of(name):
    if name == UNEVEN:
        return [each for each in REDUCED_TYPES if each != "int64"]
    return REDUCED_TYPES if name in REDUCING else [*REDUCED_TYPES, "uint8"]


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name in COLLECTIVES for dtype in types_of(name)]
)
def test_values(group, name, dtype):
    counts = [1, 7, 2 * PERIOD + 5]
    for turn, count in enumerate([0, *counts] if COLLECTIVES[name].takes_nothing else counts):
        group.check(group.prepare(name, count, getattr(torch, dtype), turn=turn))


@pytest.mark.parametrize(
    ("name", "reduction", "dtype"),
    [
        (name, reduction, dtype)
        for name in REDUCING
        for reduction in ("product", "max", "min")
        for dtype in ("float32", "bfloat16", "int32")
        if reduction != "product" or (dtype != "bfloat16" and name != UNEVEN)
    ],
)
def test_reductions(group, name, reduction, dtype):
    group.check(group.prepare(name, 1031, getattr(torch, dtype), reduction))


def level_of(name, mebibytes):
    if mebibytes == 12:
        return "quick" if name in ("all_reduce", "all_to_all_single") else "standard"
    return "standard" if (name, mebibytes) == ("all_reduce", 260) else "full"


@pytest.mark.parametrize(
    ("name", "mebibytes"),
    [
        pytest.param(name, mebibytes, marks=pytest.mark.level(level_of(name, mebibytes)))
        for name in COLLECTIVES
        for mebibytes in (12, 260, 900)
    ],
)
def test_large(group, name, mebibytes):
    """HCCL works through a buffer of 200 MiB, and chooses its algorithm by size."""
    parts = 1 if COLLECTIVES[name].in_place else group.size
    group.check(group.prepare(name, mebibytes * MIB // 4 // parts + 1))
    group.api.empty_cache()
