"""The operator with neighbours that Inductor fuses into its kernel, or must keep apart."""

import pytest
import torch

from npu_inductor_tests.levels import case, matrix
from npu_inductor_tests.operators import OPERATORS
from npu_inductor_tests.problems import Problem, for_each_operator, small_integers

READERS = [name for name, operator in OPERATORS.items() if not operator.writes]
# Each takes the table, the index and perhaps the source, and returns them changed.
PRODUCERS = {
    "scaled_values": lambda table, index, *source: (table * 2, index, *(-each for each in source)),
    "shifted_index": lambda table, index, *source: (table, (index + 5) % len(table), *source),
    "viewed_table": lambda table, index, *source: (table.t().contiguous().t(), index, *source),
    "flipped_index": lambda table, index, *source: (table, index.flip(0), *source),
}
CONSUMERS = {
    "pointwise": lambda values: (values * 2).relu() - 1,
    "cast": lambda values: values.half(),
    "transposed": lambda values: values.t().contiguous(),
    "sliced": lambda values: values[1::2, 3:] * 2,
}
# A lane beyond the end of a row must add nothing, so none of these makes a zero harmless.
REDUCTIONS = {
    "sum": lambda values: (values + 1).sum(-1),
    "amax": lambda values: (-values.abs()).amax(-1),
    "softmax": lambda values: values.softmax(-1),
}
ROW_LENGTHS = (32, 33, 4100)


@pytest.mark.parametrize(
    ("problem", "producer"),
    matrix(
        {name: for_each_operator() for name in PRODUCERS}, every=5, quick=["index-shifted_index"]
    ),
)
def test_producer(judge, problem, producer):
    operate, produce = problem.function(), PRODUCERS[producer]
    judge.check(lambda *inputs: operate(*produce(*inputs)), problem.inputs())


@pytest.mark.parametrize(
    ("problem", "consumer"),
    matrix({name: for_each_operator() for name in CONSUMERS}, every=5, quick=["scatter-pointwise"]),
)
def test_consumer(judge, problem, consumer):
    operate, consume = problem.function(), CONSUMERS[consumer]
    judge.check(lambda *inputs: consume(operate(*inputs)), problem.inputs())


@pytest.mark.parametrize(
    ("problem", "reduction"),
    matrix(
        {
            f"{name}-{length}": for_each_operator(READERS, shape=(9, length), count=6)
            for name in REDUCTIONS
            for length in ROW_LENGTHS
        },
        every=5,
        quick=["embedding-sum-4100", "gather-softmax-32"],
    ),
)
def test_reduction(judge, problem, reduction):
    name = reduction.partition("-")[0]
    operate, reduce = problem.function(), REDUCTIONS[name]
    table, index = problem.inputs()
    if name == "sum":
        table = small_integers(table.shape)
    judge.check(lambda *inputs: reduce(operate(*inputs)), [table, index], exact=name != "softmax")


@pytest.mark.parametrize(
    ("writer", "reader", "rows"),
    [
        case("index_add", "index_select", 1, id="index_add-index_select-1", level="quick"),
        case("index_add", "index_select", 2, id="index_add-index_select-2"),
        case("scatter_add", "index_select", 1, id="scatter_add-index_select-1"),
        case("scatter_add", "index_select", 2, id="scatter_add-index_select-2", level="full"),
        case("scatter", "gather", 37, id="scatter-gather-37"),
        case("index_put", "index", 37, id="index_put-index-37"),
    ],
)
def test_write_then_read(judge, writer, reader, rows):
    """Fusion once put the load ahead of the atomic add (pytorch/pytorch#191571)."""
    writing, reading = Problem(writer, (rows, 24)), Problem(reader, (rows, 24))
    write, read = writing.function(), reading.function()

    def write_then_read(table, written, source, wanted):
        return read(write(torch.zeros_like(table), written, source), wanted)

    judge.check(write_then_read, [*writing.inputs(), reading.inputs()[1]])


@pytest.mark.parametrize("name", [case(name, id=name) for name in ("index_put", "scatter")])
def test_read_then_write_in_place(judge, name):
    """The old values must be read before the table is overwritten."""
    problem = Problem(name)
    write = problem.function()
    read = Problem("gather" if name == "scatter" else "index").function()

    def swap(table, index, source):
        old = read(table, index)
        table.copy_(write(table, index, source))
        return old

    judge.check(swap, problem.inputs())
