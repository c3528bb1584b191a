"""Patterns that have been miscompiled before. Each docstring names the report."""

import pytest
import torch
from torch.nn.functional import fold

from accel_testkit import current_run
from npu_inductor_tests.levels import case
from npu_inductor_tests.problems import small_integers

THREADS = (1, 2) if current_run().device == "cpu" else (1,)
# An Ascend card has no float64.
WIDEST = torch.float32 if current_run().device_type == "npu" else torch.float64


def on(name):
    """Puts the operator's name in the id, where the table of operators looks for it."""
    return pytest.mark.parametrize("operator", [case(name, id=name)])


@pytest.fixture(params=THREADS, ids="threads{}".format)
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@on("index_put")
def test_fold_of_a_transposed_source(judge, operator, threads):
    """pytorch/pytorch#191837: a tile's offset was applied twice in the atomic add."""

    def patches_to_image(patches):
        return fold(patches.permute(0, 2, 1).reshape(1, 48, 225), (32, 32), 4, stride=2)

    judge.check(patches_to_image, [small_integers((1, 225, 48))])


@on("index_add")
def test_accumulation_keeps_the_old_value(judge, operator, threads):
    """pytorch/pytorch#147961: with one thread, a vector store replaced the add."""
    inputs = [small_integers((4, 64)), torch.randint(4, (40,)), small_integers((64, 40))]
    judge.check(lambda table, index, source: table.index_add(0, index, source.t()), inputs)


@on("gather")
def test_index_computed_from_the_table(judge, operator):
    """pytorch/pytorch#181621: the C++ used a temporary outside its scope."""

    def follow(table):
        return table.gather(1, table.long().clamp(0, 19))

    judge.check(follow, [torch.rand(12, 20) * 24 - 2])


@on("index_add")
def test_one_element_with_alpha_then_division(judge, operator):
    """pytorch/pytorch#108963: the result was zero."""

    def add_then_divide(table, index, source):
        return table.index_add(0, index, source, alpha=3) / 4

    table, source = torch.tensor([5.0], dtype=WIDEST), torch.tensor([2.0], dtype=WIDEST)
    judge.check(add_then_divide, [table, torch.tensor([0]), source])


def tail_level(length):
    if length == 33:
        return "quick"
    return "standard" if length in (3, 64, 65) else "full"


@pytest.mark.parametrize(
    ("name", "length"),
    [
        *(case("index_add", n, id=f"index_add-{n}", level=tail_level(n)) for n in range(1, 66)),
        *(case("scatter_add", n, id=f"scatter_add-{n}", level="full") for n in (3, 33, 64, 65)),
    ],
)
def test_tail_lanes_add_nothing(judge, name, length):
    """pytorch/pytorch#178871: an unmasked atomic add was right only for powers of two."""

    def count_with_bias(table, index, bias):
        return getattr(table, name)(0, index, (bias + 1).expand(length))

    index = torch.zeros(length, dtype=torch.int64)
    judge.check(count_with_bias, [torch.tensor([7.0]), index, torch.tensor([2.0])])


@on("index_put")
def test_masked_assignment_in_a_captured_graph(judge, operator):
    """Ascend/pytorch@e800763c3: the mask needed `nonzero`, whose shape depends on its values."""

    def clear(table, mask):
        table = table * 2
        table[mask] = -1.0
        return table

    inputs = [[torch.randn(6, 11), torch.rand(6, 11) < part] for part in (0.5, 0.1, 0.9, 0, 1)]
    judge.check(clear, *inputs, mode="reduce-overhead")
