import pytest
import torch

from npu_inductor_tests.problems import LAYOUTS, Problem, copy_to, for_each_operator, with_margins
from npu_inductor_tests.shapes import GATHER_SHAPES

CPU = torch.device("cpu")


def test_there_are_21_distinct_gather_shapes():
    assert len(set(GATHER_SHAPES)) == 21


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_survives_the_copy_to_a_device(layout):
    view = LAYOUTS[layout](torch.randn(4, 6))
    copy = copy_to(view, CPU)
    assert torch.equal(copy, view)
    assert copy.data_ptr() != view.data_ptr()
    assert (copy.stride(), copy.storage_offset()) == (view.stride(), view.storage_offset())
    assert (copy.is_contiguous() and not copy.storage_offset()) == (layout == "contiguous")


def test_margins_hold_a_whole_table_on_each_side():
    table = torch.randn(9, 8)
    padded = with_margins(table)
    after = padded.untyped_storage().nbytes() // 4 - padded.storage_offset() - 72
    assert torch.equal(padded, table)
    assert min(padded.storage_offset(), after) >= 72


@pytest.mark.parametrize("name", ["scatter", "index_put"])
def test_plain_writes_never_collide(name):
    index = Problem(name).inputs()[1]
    assert (index.sort(0).values.diff(dim=0) > 0).all()
    assert not for_each_operator([name], targets=2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_sums_are_exact_in_any_order(dtype):
    problem = Problem("index_add", count=65, targets=1, dtype=dtype)
    table, index, source = problem.inputs()
    assert index.unique().numel() == 1
    exact = problem.function()(table.double(), index, source.double())
    assert torch.equal(problem.function()(table, index, source.flip(0)).double(), exact)
