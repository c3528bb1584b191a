"""Drawing, judging, shrinking and grouping programs, with stand-ins for torch.compile."""

import ast
import runpy
from dataclasses import replace

import pytest
import torch

from accel_testkit import CaseResult, Verdict
from accel_testkit.verdict.known import find_entry, read_known
from npu_inductor_tests.internals import REINPLACING
from npu_inductor_tests.programs import trial
from npu_inductor_tests.programs.drawing import draw_program
from npu_inductor_tests.programs.findings import Finding, Findings, describe_failure
from npu_inductor_tests.programs.hazards import HAZARDS, hazards_of
from npu_inductor_tests.programs.program import Line, Program
from npu_inductor_tests.programs.shrinking import shrink
from npu_inductor_tests.programs.statements import FAMILY_OF, INDIRECT_FAMILIES
from npu_inductor_tests.programs.trial import COMPILED, WRONG_SHARING, WRONG_VALUES, Outcome
from npu_inductor_tests.suite import KNOWN_DEFECTS

CPU = torch.device("cpu")
TABLE = Line("input", "x0", "values(device, (3, 4), 5)")
CLONE = Program((TABLE,), (Line("clone", "v0", "x0.clone()"),), ("v0",))


@pytest.fixture(scope="module")
def programs():
    return [draw_program(seed) for seed in range(200)]


def operations_of(program):
    return [line.operation for line in program.statements]


def has_both(program):
    return {"index_put", "zero_"} <= set(operations_of(program))


def test_the_seed_decides_the_program(programs):
    assert draw_program(7) == programs[7]
    assert len(set(programs)) == len(programs)


def test_every_operation_and_aliased_inputs_are_drawn(programs):
    assert {name for each in programs for name in operations_of(each)} == FAMILY_OF.keys()
    assert any(line.operands for each in programs for line in each.inputs)


def test_every_hazard_and_setting_is_drawn(programs):
    assert {name for each in programs for name in hazards_of(each)} == HAZARDS.keys()
    settings = {name for each in programs for name in each.settings}
    assert settings == {"float16", "bfloat16", "int32", "int64", "dynamic shapes", "gradients"}


def test_each_program_is_indirect_and_right_in_eager(programs):
    for program in programs:
        assert any(FAMILY_OF[name] in INDIRECT_FAMILIES for name in operations_of(program))
    for program in programs[:20]:
        assert trial.try_program(program, CPU, trial.EAGER) == Outcome()


@pytest.mark.parametrize("line", ["x0.copy_(x0.flip(0)[x9])", "x0[1:].copy_(x0[:-1])"])
def test_a_program_with_no_one_answer_is_refused(line):
    assert Program((TABLE,), (Line("copy_", "", line),)).evaluate() is None


@pytest.mark.parametrize(
    ("compiled", "symptom", "detail"),
    [
        (lambda table: [table.clone()], "", ""),
        (lambda table: [table + 1], WRONG_VALUES, "result v0"),
        (lambda table: [table.clone(), table.zero_()][:1], WRONG_VALUES, "input x0"),
        (lambda table: [table], WRONG_SHARING, "('result v0', 'input x0')"),
        (lambda table: table[9], "IndexError in test_programs.py:<lambda>", "index 9"),
    ],
)
def test_results_inputs_and_sharing_are_judged(monkeypatch, compiled, symptom, detail):
    monkeypatch.setattr(trial, "compile_whole", lambda function, **options: compiled)
    outcome = trial.try_program(CLONE, CPU)
    assert outcome.symptom == symptom
    assert detail in outcome.detail


def test_a_wrong_gradient_is_judged(monkeypatch):
    leaf = replace(TABLE, expression=f"{TABLE.expression}.requires_grad_()")
    monkeypatch.setattr(trial, "compile_whole", lambda *_, **__: lambda x: [2 * x - x.detach()])
    assert "gradient of x0" in trial.try_program(replace(CLONE, inputs=(leaf,)), CPU).detail


def test_a_sum_that_a_short_type_would_round_is_refused():
    rows = Line("input", "i1", "torch.zeros(90).long()")
    there_and_back = Line("input", "x2", "torch.tensor([9, -9]).repeat_interleave(45).to(x0)")
    add = Line("index_add", "v0", "x0[0].index_add(0, i1, x2)")
    program = Program((TABLE, rows, there_and_back), (add,), ("v0",))
    assert program.evaluate()
    assert not replace(program, dtype="bfloat16").evaluate()


def test_shrinking_keeps_only_the_lines_that_matter(programs):
    failing = [each for each in programs if has_both(each) and len(each.statements) > 4]
    assert failing
    for program in failing:
        smallest = shrink(program, has_both)
        assert sorted(operations_of(smallest)) == ["index_put", "zero_"]
        assert smallest.evaluate()


def test_a_script_needs_only_torch_and_fails_with_the_defect(tmp_path, monkeypatch):
    script = tmp_path / "repro.py"
    script.write_text(CLONE.script("cpu", ["a message\nof two lines"]))
    nodes = ast.walk(ast.parse(script.read_text()))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports == ["import torch"]
    monkeypatch.setattr(torch, "compile", lambda function, **options: function)
    runpy.run_path(script)
    monkeypatch.setattr(torch, "compile", lambda function, **options: lambda table: [table])
    with pytest.raises(AssertionError, match="storage is shared"):
        runpy.run_path(script)


class Stack:
    """Wrong where one of its defects strikes, unless their optimisation is off."""

    def __init__(self, optimisation, *defects):
        self.optimisation, self.defects = optimisation, defects

    def run(self, program, way=COMPILED):
        is_on = way not in (trial.WITHOUT_INDUCTOR, self.optimisation)
        is_wrong = is_on and any(strikes(program) for strikes in self.defects)
        return Outcome(WRONG_VALUES if is_wrong else "")


def gathers(program):
    return "gather" in operations_of(program)


def test_failures_with_one_cause_are_grouped(programs):
    findings = Findings(Stack("fusion", gathers))
    failing = [each for each in programs if gathers(each) and not hazards_of(each)][:5]
    for program in failing:
        findings.add(program, Outcome(WRONG_VALUES))
    (finding,) = findings.by_cause.values()
    assert (finding.cause, finding.count) == (
        "wrong values from fusion, with no known hazard (read)",
        5,
    )
    assert (len(finding.program.statements), finding.program.settings) == (1, [])


ROWS = Line("input", "i1", "torch.tensor([2, 0, 1]).to(device)")
SOURCE = Line("input", "x2", "values(device, (3, 4), 7)")
PUT = Line("index_put", "v0", "x0.index_put((i1,), x2)")
ZERO = Line("zero_", "", "x0.zero_()")
REVERSE = Line("reverse_", "", "x2.copy_(x2.flip(0))")


def excuse_for(stack, *statements):
    program = Program((TABLE, ROWS, SOURCE), statements, ("v0",))
    finding = Findings(stack).add(program, Outcome(WRONG_VALUES))
    case = CaseResult("test_programs.py::test_program[0]", Verdict.FAIL, reason=str(finding))
    entry = find_entry(case, read_known(KNOWN_DEFECTS))
    return entry and entry.defect.name


def test_a_known_defect_excuses_no_other_of_its_pass():
    def known(program):
        return {PUT, ZERO} <= set(program.statements)

    def new(program):
        return REVERSE in program.statements

    def new_in_the_same_write(program):
        return {PUT, REVERSE} <= set(program.statements)

    stack = Stack(REINPLACING, known, new)
    assert excuse_for(stack, PUT, ZERO) == "result-takes-the-inputs-buffer"
    assert excuse_for(stack, PUT, REVERSE) is None
    assert excuse_for(stack, PUT, REVERSE, ZERO) is None
    assert excuse_for(Stack(REINPLACING, known, new_in_the_same_write), PUT, REVERSE, ZERO) is None


def test_the_new_causes_of_a_search_do_not_add_up_to_a_known_one():
    def is_known(text):
        case = CaseResult("test_programs.py::test_search", Verdict.FAIL, reason=str(text))
        return find_entry(case, read_known(KNOWN_DEFECTS)) is not None

    hazard = "a write that is copied back into its input and returned"
    known, *new = (
        Finding(cause, CLONE, "")
        for cause in (
            f"{WRONG_SHARING} from {REINPLACING}, with {hazard}",
            f"{WRONG_SHARING} from {REINPLACING}, with no known hazard (change)",
            f"{WRONG_VALUES} from fusion, with {hazard}",
        )
    )
    assert is_known(describe_failure([known], is_known))
    assert not is_known(describe_failure([known, *new], is_known))


def test_the_stage_is_that_of_the_shrunk_program():
    class TwoDefects:
        """Without reinplacing only the first goes away, and without fusion both do."""

        def run(self, program, way=COMPILED):
            first = gathers(program) and way != REINPLACING
            second = REVERSE in program.statements and gathers(program)
            is_on = way not in (trial.WITHOUT_INDUCTOR, "fusion")
            return Outcome(WRONG_VALUES if is_on and (first or second) else "")

    gather = Line("gather", "v0", "x2.gather(0, i1[None])")
    program = Program((ROWS, SOURCE), (gather, REVERSE), ("v0",))
    finding = Findings(TwoDefects()).add(program, Outcome(WRONG_VALUES))
    assert finding.cause == "wrong values from the reinplacing pass, with no known hazard (read)"


CLONE_OF_TABLE = Line("clone", "v0", "x0.clone()")
ASSIGN = Line("assign_", "", "x0[0:3] = x2")
ADD = Line("add_", "", "x0.add_(1)")
TWO_CLONES = (Line("clone", "v0", "x2.clone()"), Line("clone", "v1", "x2.clone()"))


@pytest.mark.parametrize(
    ("statements", "hazards"),
    [
        ((ADD, CLONE_OF_TABLE), []),
        ((ASSIGN, CLONE_OF_TABLE), ["a returned clone of a written input"]),
        (
            (ASSIGN, CLONE_OF_TABLE, ADD),
            [
                "a clone of a written input that is changed again",
                "a returned clone of a written input",
            ],
        ),
        (TWO_CLONES, ["two returned copies of one value"]),
        ((CLONE_OF_TABLE, TWO_CLONES[1]), []),
    ],
)
def test_only_some_clones_are_hazards(statements, hazards):
    results = tuple(line.target for line in statements if line.target)
    program = Program((TABLE, SOURCE), statements, results)
    assert program.evaluate()
    assert list(hazards_of(program)) == hazards


def test_the_file_names_every_hazard():
    assert [name for name in HAZARDS if name not in KNOWN_DEFECTS.read_text()] == []
