"""Generated programs, each held against eager: results, inputs afterwards, and shared storage.

The fixed cases are defects that the search has found.
"""

import itertools
import time
from importlib import metadata

import pytest
import torch

from accel_testkit import current_run, fallback, unsupported
from accel_testkit.verdict.known import matches, read_known
from npu_inductor_tests.levels import case
from npu_inductor_tests.operators import OPERATORS
from npu_inductor_tests.problems import Problem, small_integers
from npu_inductor_tests.programs.drawing import draw_program
from npu_inductor_tests.programs.findings import Findings, describe_failure
from npu_inductor_tests.programs.program import Line, Program
from npu_inductor_tests.programs.trial import Trials
from npu_inductor_tests.suite import DEFAULT_BUDGET, DEFAULT_MODE, KNOWN_DEFECTS

PROGRAMS = 12
WRITERS = [name for name, operator in OPERATORS.items() if operator.writes]

if current_run().device_type == "npu":
    pytestmark = pytest.mark.configurations(DEFAULT_MODE)


@pytest.fixture
def trials(judge):
    trials = Trials(judge.device, judge.before_compiling)
    yield trials
    trials.close()


def describe(findings):
    return [[each.cause, each.count, str(each.program)] for each in findings]


@pytest.mark.parametrize("name", [case(name, id=name) for name in WRITERS])
def test_write_a_copy_then_write_the_input(judge, name):
    """The result must not take the input's buffer (pytorch/pytorch#198094)."""
    problem = Problem(name)
    write = problem.function()

    def hand_over(table, index, source):
        result = write(table, index, source)
        table.zero_()
        return result

    judge.check(hand_over, problem.inputs())


COPYING_WRITES = {
    "index_put": lambda table, rows, source: table.index_put((rows,), source),
    "index_add": lambda table, rows, source: table.index_add(0, rows, source),
    "slice_scatter": lambda table, rows, source: table.slice_scatter(source, 0, 1, 3),
}


@pytest.mark.parametrize("name", [case(name, id=name) for name in COPYING_WRITES])
def test_copy_a_result_back_and_return_it(judge, name):
    """A later change to the result must not reach the input (pytorch/pytorch#195451)."""
    write = COPYING_WRITES[name]

    def commit(table, rows, source):
        result = write(table, rows, source)
        table.copy_(result)
        return result

    judge.check(commit, [small_integers((5, 8)), torch.tensor([3, 1]), small_integers((2, 8))])


@pytest.mark.level("standard")
def test_restore_the_input_then_write_a_copy(judge):
    """A copy that changes nothing must not hand the input's buffer to the result."""

    def write_a_copy(table, source):
        table.copy_(table.clone())
        return table.slice_scatter(source, 0, 1, 3)

    judge.check(write_a_copy, [torch.arange(40.0).view(5, 8), -torch.ones(2, 8)])


WRITES_IN_PLACE = {
    "index_put": lambda table, rows, source: table.index_put_((rows,), source),
    "slice": lambda table, rows, source: table[1:3].copy_(source),
}


@pytest.mark.level("standard")
@pytest.mark.parametrize("name", WRITES_IN_PLACE)
def test_return_a_clone_of_a_written_input(judge, name):
    def snapshot(table, rows, source):
        WRITES_IN_PLACE[name](table, rows, source)
        return table.clone()

    judge.check(snapshot, [small_integers((5, 8)), torch.tensor([3, 1]), small_integers((2, 8))])


@pytest.mark.level("standard")
@pytest.mark.parametrize("name", WRITES_IN_PLACE)
def test_clone_between_two_writes(judge, name):
    """The clone must not see the second write."""

    def snapshot(table, rows, source):
        WRITES_IN_PLACE[name](table, rows, source)
        kept = table.clone()
        table.index_put_((rows + 1,), -source)
        return kept

    judge.check(snapshot, [torch.arange(40.0).view(5, 8), torch.tensor([3, 1]), torch.ones(2, 8)])


@pytest.mark.parametrize("name", [case(name, id=name) for name in ("index_put", "index_add")])
def test_write_a_table_into_itself(judge, name):
    """The result must not take the table's buffer, from which the values are still to be read."""
    write = COPYING_WRITES[name]

    def permute(table, rows):
        doubled = table * 2
        return write(doubled, rows, doubled)

    judge.check(permute, [torch.arange(40.0).view(5, 8), torch.tensor([1, 2, 3, 4, 0])])


@pytest.mark.parametrize("name", [case("index_put", id="index_put")])
def test_permute_in_place(judge, name):
    """The clone is what makes this right, so it must not be removed."""

    def permute(table, rows):
        table[rows] = table.clone()
        return table + 1

    judge.check(permute, [torch.arange(40.0).view(5, 8), torch.tensor([1, 2, 3, 4, 0])])


REORDERINGS = {
    "add_neighbour": lambda table: table[1:].copy_(table[1:] + table[:-1]),
    "reverse": lambda table: table.copy_(table.flip(0)),
}


@pytest.mark.parametrize("change", [case(name, id=f"index_put-{name}") for name in REORDERINGS])
def test_write_then_reorder_in_place(judge, change):
    """The change must read only the old rows."""
    reorder = REORDERINGS[change]

    def write_then_reorder(table, rows, source):
        table.index_put_((rows,), source)
        reorder(table)
        return source + 1

    inputs = [torch.arange(40.0).view(5, 8), torch.tensor([3, 1]), small_integers((2, 8))]
    judge.check(write_then_reorder, inputs)


@pytest.mark.level("standard")
def test_transpose_in_place(judge):
    """The table is too large for one tile, so a kernel cannot read all of it before it writes."""

    def transpose(table):
        table.copy_(table.t().clone())
        return table + 1

    judge.check(transpose, [torch.arange(512.0 * 512).view(512, 512)])


@pytest.mark.level("standard")
def test_replace_the_whole_table(judge):
    """The result is a copy of the source, and not the source."""

    def replace_all(table, source):
        return table.slice_scatter(source, 0, 0, 5)

    judge.check(replace_all, [small_integers((5, 8)), small_integers((5, 8)).requires_grad_()])


SQUARE = Line("input", "x0", "values(device, (6, 6), 5)")
TRANSPOSED = Line("input", "x1", "x0.transpose(0, -1)")
# Only programs have several results, and keep their inputs' aliasing on the card.
FOUND_PROGRAMS = {
    "view_of_aliased_inputs": Program(
        (Line("input", "x0", "values(device, (4, 33), 5)"), Line("input", "x1", "x0[0]")),
        (Line("narrow", "v0", "x1.narrow(0, 6, 17)"), Line("add_", "", "x0.add_(1)")),
        ("v0",),
    ),
    "strided_view_of_aliased_inputs": Program(
        (SQUARE, Line("input", "x1", "x0[..., ::2]")),
        (Line("narrow", "v0", "x1.narrow(1, 1, 2)"), Line("add_", "", "x0.add_(1)")),
        ("v0",),
    ),
    "reverse_aliased_inputs": Program(
        (SQUARE, TRANSPOSED),
        (
            Line("add_", "", "x0.add_(1)"),
            Line("reverse_", "", "x0.copy_(x0.flip(1))"),
            Line("scale", "v0", "x1 * 2 - 1"),
        ),
        ("v0",),
    ),
    "read_after_two_writes": Program(
        (
            Line("input", "x0", "values(device, (6, 33), 7)"),
            Line("input", "x1", "values(device, (6, 33), 11)"),
            Line("input", "i2", "torch.tensor([2, 5, 1, 0]).to(device)"),
        ),
        (
            Line("roll", "v0", "x0.roll(1, 1)"),
            Line("index_copy", "v1", "v0.index_copy(1, i2, x1[:, :4])"),
            Line(
                "scatter_reduce", "v2", "x1.scatter_reduce(1, i2.expand(6, 4), x0[:, :4], 'amax')"
            ),
            Line("add", "v3", "v2 + v0"),
        ),
        ("v0", "v1", "v3"),
    ),
    "dynamic_write_to_aliased_inputs": Program(
        (SQUARE, TRANSPOSED),
        (
            Line("select_scatter", "v0", "x0.select_scatter(x1[1] * 2, 0, 1)"),
            Line("copy_", "", "x0.copy_(v0)"),
            Line("scale", "v1", "v0 * 2 - 1"),
        ),
        ("v1",),
        dynamic=True,
    ),
    "two_copies": Program(
        (SQUARE,),
        (
            Line("scale", "v0", "x0 * 2 - 1"),
            Line("clone", "v1", "v0.clone()"),
            Line("clone", "v2", "v0.clone()"),
        ),
        ("v1", "v2"),
    ),
    # Its rows are too long for one tile.
    "copy_of_a_long_sum": Program(
        (Line("input", "x0", "values(device, (4, 5000), 5)"),),
        (Line("sum", "v0", "(x0 + 1).sum(1)"), Line("clone", "v1", "v0.clone()")),
        ("v0", "v1"),
    ),
}


@pytest.mark.parametrize("name", [case(name, id=name) for name in FOUND_PROGRAMS])
def test_found_program(judge, trials, name):
    outcome = trials.run(FOUND_PROGRAMS[name])
    assert not outcome.symptom, outcome.detail
    judge.conclude(outcome.evidence)


@pytest.mark.level("standard")
def test_zero_every_other_column(judge):
    """The kernel needs the column's number, and also its remainder."""

    def zero_by_twos(table):
        result = table + 1
        result[:, ::2] = 0
        return result

    judge.check(zero_by_twos, [torch.arange(21.0).view(3, 7)])


@pytest.mark.level("standard")
def test_write_into_a_long_sum(judge):
    """The sums that the write leaves alone must reach its result."""

    def sum_then_write(table, index, source):
        return (table + 1).sum(1).scatter(0, index, source)

    judge.check(sum_then_write, [small_integers((6, 5000)), torch.tensor([5, 0]), torch.ones(2)])


@pytest.mark.level("full")
def test_shift_a_single_element(judge):
    """The slices are empty, so nothing may be read. A stray read can raise a device error."""

    def shift(table):
        result = table[:1] + 1
        result[1:] = result[:-1].clone()
        return result

    judge.check(shift, [torch.arange(16.0)])


@pytest.mark.parametrize("name", [case("index_put", id="index_put")])
def test_write_a_copy_of_an_expanded_view(judge, name):
    """The result must not take the view's buffer, in which every row is the same memory."""
    problem = Problem(name, (5, 24), count=2)
    write = problem.function()

    def write_repeated_row(table, index, source):
        return write(table.index_select(0, index[:1]).expand(table.shape), index, source)

    judge.check(write_repeated_row, problem.inputs())


@pytest.mark.parametrize("name", [case("gather", id="gather")])
def test_table_from_a_fallback(judge, name):
    """torch_npu leaves `flip` to ATen, whose result must have the strides that Inductor expects."""
    problem = Problem(name, table_layout="transposed")
    read = problem.function()
    judge.check(lambda table, index: read(table.flip(1), index), problem.inputs())


@pytest.mark.parametrize("name", [case("index_put", id="index_put")])
def test_sum_beside_a_write(judge, name):
    """They share a kernel, whose lanes beyond the source's end must add nothing."""

    def write_and_sum(table, index, source):
        table.index_put_((index,), source)
        return (source + 1).sum(0)

    table, index, source = Problem(name, (12,), count=11).inputs()
    judge.check(write_and_sum, [table, index, small_integers(source.shape)])


@pytest.mark.parametrize("number", [case(n, id=str(n)) for n in range(PROGRAMS)])
def test_program(judge, trials, number, seed):
    program = draw_program(seed)
    outcome = trials.run(program)
    if outcome.unsupported:
        unsupported(outcome.unsupported)
    if outcome.symptom:
        finding = Findings(trials).add(program, outcome)
        finding.save(judge.artefacts / "repro.py", judge.device)
        judge.record(programs=1, findings=describe([finding]))
        raise AssertionError(str(finding))
    judge.record(programs=1)
    judge.conclude(outcome.evidence)


@pytest.mark.level("full")
def test_search(judge, trials, seed, run):
    """It compiles in a child, so that neither a crash nor a stopped card ends the search."""
    trials.uses_child = True
    findings, saved, compiled = Findings(trials), set(), 0
    deadline = time.monotonic() + (run.options["budget"] or DEFAULT_BUDGET)
    findings.deadline = deadline
    for number in itertools.count():
        program = draw_program(seed + number)
        running = judge.artefacts / "running.py"
        running.write_text(program.script(judge.device.type, ["The search stopped in this one."]))
        outcome = trials.run(program)
        compiled += len(outcome.evidence.kernels)
        if outcome.symptom and (finding := findings.add(program, outcome)).cause not in saved:
            saved.add(finding.cause)
            finding.save(judge.artefacts / f"repro_{len(saved)}.py", judge.device)
        running.unlink()
        judge.record(programs=number + 1, findings=describe(findings.by_cause.values()))
        if time.monotonic() > deadline:
            break
    found = list(findings.by_cause.values())
    if found:
        raise AssertionError(describe_failure(found, lambda finding: is_known(finding, run)))
    if not compiled:
        fallback("right, but no program got a generated kernel")


def is_known(finding, run):
    environment = {"device": run.device, "torch": torch.__version__}
    if run.device_type == "npu":
        environment["torch_npu"] = metadata.version("torch_npu")
        environment["chip"] = torch.npu.get_device_name(run.card)
    return any(
        matches(f"*{message}*", str(finding))
        for entry in read_known(KNOWN_DEFECTS)
        if entry.pattern == "test_programs.py::*" and entry.applies_in(environment)
        for message in entry.messages
    )
