"""Drawing, judging, shrinking and grouping programs, with stand-ins for torch.compile."""

import ast
import runpy

import pytest
import torch

from npu_inductor_tests.internals import REINPLACING
from npu_inductor_tests.programs import trial
from npu_inductor_tests.programs.drawing import FAMILY_OF, INDIRECT_FAMILIES, draw_program
from npu_inductor_tests.programs.findings import Findings
from npu_inductor_tests.programs.program import Line, Program
from npu_inductor_tests.programs.shrinking import shrink
from npu_inductor_tests.programs.trial import COMPILED, WRONG_SHARING, WRONG_VALUES, Outcome

CPU = torch.device("cpu")
TABLE = Line("input", "x0", "values(device, (3, 4), 5)")
CLONE = Program((TABLE,), (Line("clone", "v0", "x0.clone()"),), ("v0",))


@pytest.fixture(scope="module")
def programs():
    return [draw_program(seed) for seed in range(150)]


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


def writes_and_changes(program):
    return {"write", "change"} <= {FAMILY_OF[name] for name in operations_of(program)}


class WrongOnlyWithFusion:
    def run(self, program, way=COMPILED):
        is_wrong = writes_and_changes(program) and way not in (trial.WITHOUT_INDUCTOR, "fusion")
        return Outcome(WRONG_VALUES if is_wrong else "")


def test_failures_with_one_cause_are_grouped(programs):
    findings = Findings(WrongOnlyWithFusion())
    failing = [each for each in programs if writes_and_changes(each)]
    for program in failing:
        findings.add(program, Outcome(WRONG_VALUES))
    (finding,) = findings.by_cause.values()
    assert (finding.cause, finding.count) == ("wrong values from fusion", len(failing))
    assert finding.count > 1
    assert len(finding.program.statements) == 2


class WrongOnlyWithReinplacing:
    def run(self, program, way=COMPILED):
        is_wrong = way not in (trial.WITHOUT_INDUCTOR, REINPLACING)
        has_hazard = {"zero_", "expand"} & set(operations_of(program))
        return Outcome(WRONG_VALUES if is_wrong and has_hazard else "")


def test_two_defects_of_the_reinplacing_pass_stay_apart():
    findings = Findings(WrongOnlyWithReinplacing())
    for line in Line("zero_", "", "x0.zero_()"), Line("expand", "v0", "x0.expand(2, 3, 4)"):
        findings.add(Program((TABLE,), (line,), (line.target or "x0",)), Outcome(WRONG_VALUES))
    assert list(findings.by_cause) == [
        "wrong values from the reinplacing pass, with a change in place",
        "wrong values from the reinplacing pass, with an expanded view",
    ]
