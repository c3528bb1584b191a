"""The suite's own parts, and the command's honesty about what it ran on."""

import json
import os
import subprocess
import sys

import pytest

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from npu_graph_tests.programs import MAIN, SHAPES, Program
from npu_graph_tests.values import MODULUS, mix, scramble

SUITE = [sys.executable, "-m", "npu_graph_tests"]
SIMULATOR = [sys.executable, "-m", "acl_sim", "run"]
ONE_CASE = ["--level", "quick", "-k", "capture_runs_nothing and queue1"]


def run(command, out, **variables):
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "1", **variables}
    done = subprocess.run([*command, "--out", out], env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_arithmetic_is_exact_in_short_types(dtype):
    left, right = torch.cartesian_prod(torch.arange(MODULUS), torch.arange(MODULUS)).T
    for salt in range(MODULUS):
        assert torch.equal(
            mix(left.to(dtype), right.to(dtype), salt).long(), mix(left, right, salt)
        )
        assert len(scramble(torch.arange(MODULUS), salt).unique()) == MODULUS


@pytest.mark.parametrize("shape", SHAPES)
def test_the_last_value_depends_on_every_step(shape):
    steps = Program(SHAPES[shape], slow_stream=0).joined_steps
    needed = {len(steps)}
    for number in range(len(steps), 0, -1):
        if number in needed:
            needed |= {steps[number - 1].left, steps[number - 1].right}
    assert needed == set(range(len(steps) + 1))
    assert steps[-1].stream == MAIN


def test_the_cases_are_free_of_races_under_a_random_schedule(tmp_path):
    options = ["--check", "--schedule", "random", "--"]
    status, output = run([*SIMULATOR, *options, *SUITE, "--level", "quick"], tmp_path)
    assert status == 0, output
    assert "SIMULATED" in output
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["environment"]["simulated"]
    assert not results["qualified"]


def test_a_failing_random_program_is_shrunk(tmp_path):
    options = ["--fault", "drop-captured-wait", "--"]
    selection = ["--level", "quick", "-k", "random_program and captured and queue0"]
    assert run([*SIMULATOR, *options, *SUITE, *selection], tmp_path)[0] == 1
    (case,) = json.loads((tmp_path / "results.json").read_text())["cases"]
    assert case["reason"].count("Step(") == 1
    assert "--fault drop-captured-wait" in case["repro"]


@pytest.mark.parametrize(
    ("command", "variables", "cause"),
    [
        ([*SUITE, "--device", "npu"], {"ASCEND_RT_VISIBLE_DEVICES": ""}, "npu"),
        (
            SUITE,
            {"ASCEND_HOME_PATH": "/nowhere", "ASCEND_RT_VISIBLE_DEVICES": ""},
            "ASCEND_HOME_PATH",
        ),
        ([*SIMULATOR, "--", *SUITE, "--device", "npu"], {}, "simulat"),
    ],
    ids=["named", "auto on a broken node", "named under the simulator"],
)
def test_a_missing_npu_is_never_a_simulated_pass(tmp_path, command, variables, cause):
    status, output = run([*command, *ONE_CASE], tmp_path, **variables)
    assert status == 3
    assert cause in output


def test_the_scripts_show_this_releases_defects():
    """A sample: `nox -s releases` runs them all."""
    sample = ["--only=graphed-gradients-overwritten", "--only=fused-optimiser-loses-gradients"]
    scripts = ["-m", "accel_testkit.defect_scripts", "--chip=Ascend910B3", *sample]
    command = [*SIMULATOR, "--", sys.executable, *scripts, "npu-graph-tests"]
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "1"}
    assert subprocess.check_output(command, env=environment, text=True).count(": shown\n") == 2


def test_nothing_passes_on_values_that_are_made_up(tmp_path):
    # The variable is what `acl-sim run --shapes-only` sets, which would compile its watcher too.
    command = [*SIMULATOR, "--", "env", "ACL_SIM_SHAPES_ONLY=1", *SUITE, *ONE_CASE]
    status, output = run(command, tmp_path)
    assert status == 3
    assert "no suite can pass under acl-sim's --shapes-only" in output
