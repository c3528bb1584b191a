"""The operator table, held against the CPU."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from acl_sim.operators import OPERATORS
from acl_sim.toolkit.installed import find_stack
from acl_sim.toolkit.libraries import operators_called_by

REFUSALS = Path(__file__).with_name("refusals")
# torch_npu chooses other operators by chip, and in its compatible mode.
RUNS = [
    ("opinfo.py", "910B", "0"),
    ("opinfo.py", "950", "1"),
    ("beyond_opinfo.py", "910B", "1"),
    ("beyond_opinfo.py", "950", "0"),
    ("compiled.py", "910B", "0"),
]
# Where torch_npu departs from the CPU before any operator is called.
DEPARTURES = {
    "_native_batch_norm_legit": "returns statistics in evaluation too",
    "native_batch_norm": "returns statistics in evaluation too",
    "native_layer_norm": "shapes the statistics of an empty input otherwise",
    "nn.functional.binary_cross_entropy_with_logits": "has no gradient for the target",
    "nn.functional.gelu": "drops `approximate` before Ascend950",
    "nn.functional.max_pool1d": "returns a mask for the indices before Ascend950",
    "nn.functional.max_pool2d": "returns a mask for the indices before Ascend950",
}
# The pinned torch_npu calls a later form of each.
FOR_OLDER_RELEASES = {"aclnnHardswishBackward", "aclnnTopk"}


@pytest.fixture(scope="module")
def outcomes(simulator):
    def run(name, chip, compatible):
        # The task queue would not survive the first sample that is refused.
        variables = {"TASK_QUEUE_ENABLE": "0", "TORCH_NPU_USE_COMPATIBLE_IMPL": compatible}
        # A 950 fills by index with another operator before CANN 9.1.
        cann = ["--cann", "9.0.0"] if (name, chip) == ("beyond_opinfo.py", "950") else []
        return simulator.outcome(name, "--no-check", "--soc", chip, *cann, **variables)

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(RUNS, pool.map(run, *zip(*RUNS, strict=True)), strict=True))


@pytest.mark.parametrize("run", RUNS, ids="-".join)
def test_results_agree_with_the_cpu(outcomes, run):
    problems = outcomes[run]["problems"]
    assert {name: text for name, text in problems.items() if name not in DEPARTURES} == {}


def test_every_departure_still_happens(outcomes):
    assert outcomes[RUNS[0]]["problems"].keys() >= DEPARTURES.keys()


def test_every_row_has_its_results_compared(outcomes):
    compared = {name for outcome in outcomes.values() for name in outcome["comparisons"]}
    assert OPERATORS.keys() - compared == FOR_OLDER_RELEASES


@pytest.mark.parametrize("run", [run for run in RUNS if run[0] != "beyond_opinfo.py"], ids="-".join)
def test_refusals_and_result_types_are_those_listed(outcomes, run):
    """A sample that is refused is not compared, so a new line here is lost coverage."""
    listed = REFUSALS / f"{run[0].removesuffix('.py')}-{run[1]}.txt"
    if os.environ.get("UPDATE_REFUSALS"):
        listed.write_text("".join(f"{line}\n" for line in outcomes[run]["refusals"]))
    assert outcomes[run]["refusals"] == listed.read_text().splitlines(), "see UPDATE_REFUSALS=1"


def test_the_function_rows_also_run_as_plain_python(simulator):
    """As a user's rows do, so the table does not depend on TorchScript."""
    rows = Path(__file__).with_name("programs") / "python_rows.py"
    options = ["--no-check", "--operators", rows]
    outcome = simulator.outcome("beyond_opinfo.py", *options, TASK_QUEUE_ENABLE="0")
    assert outcome["problems"] == {}
    assert sum(callable(OPERATORS[name].body) for name in outcome["comparisons"]) >= 50


def test_every_aclnn_row_is_an_operator_that_torch_npu_calls():
    names = {name for name in OPERATORS if name.startswith("aclnn")}
    assert names - operators_called_by(find_stack()) == set()


def test_every_script_compiles(simulator):
    done = simulator.python(
        """if True:
        import ctypes, torch
        from acl_sim.operators import OPERATORS
        from acl_sim.operators.row.script import (
            body_script, declared_rule_scripts, function_script, relation_scripts
        )
        check = ctypes.CDLL("libopapi.so").aclsimCompileError
        check.restype = ctypes.c_char_p
        assert check(b"def kernel(): return torch.no_such_operator()")
        errors = {}
        for name, row in OPERATORS.items():
            rules = [function_script(row, each) for each in [*row.rules, *row.indexed.values()]]
            rules += relation_scripts(row)
            for script in [body_script(row), *rules, *declared_rule_scripts(row)]:
                if error := check(script.encode()):
                    errors[name] = error
        print(errors)
        """
    )
    assert done.stdout.strip() == "{}", done.stderr


def test_models_agree_with_the_cpu_without_fallback_or_false_alarm(simulator):
    done = simulator.program("models.py", "--check")
    assert done.returncode == 0, done.stderr[-3000:]
    assert "all agree" in done.stdout
    assert "fall back to run on the CPU" not in done.stderr
