"""The command, on the real stack."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from accel_testkit.reports.known import matches, read_known
from npu_inductor_tests.suite import KNOWN_DEFECTS


@pytest.fixture
def suite(tmp_path):
    def run(*arguments, prefix=(), **variables):
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
        del environment["TORCH_DEVICE_BACKEND_AUTOLOAD"]
        command = [*prefix, sys.executable, "-m", "npu_inductor_tests", "--out", tmp_path]
        done = subprocess.run(
            [*command, *arguments], env=environment, capture_output=True, text=True
        )
        results = tmp_path / "results.json"
        done.cases = json.loads(results.read_text())["cases"] if results.exists() else []
        return done

    return run


@pytest.mark.parametrize(
    "setting",
    [
        {"NPU_INDUCTOR_FALLBACK_LIST": "aten.gather"},
        {"prefix": [sys.executable, "-m", "acl_sim", "run", "--soc", "Ascend910B", "--"]},
    ],
    ids=["fallback-list", "910B"],
)
def test_gather_says_fallback_where_aten_does_the_work(suite, setting):
    done = suite("--device", "sim", "--level", "quick", "-k", "4x33 or 10x5x8", **setting)
    assert {(case["verdict"], case["reason"]) for case in done.cases} == {
        ("fallback", "right, but the generated code calls aten.gather")
    }
    assert done.returncode == 3


def test_the_cpu_back_end_accepts_minus_one(suite, tmp_path):
    chosen = "minus_one and (index_select or index_add)"
    done = suite("--device", "cpu", "--level", "quick", "--strict", "-k", chosen)
    assert done.returncode == 1, done.stderr
    assert len(done.cases) == 2
    for case in done.cases:
        assert case["reason"].startswith("accepted an index that eager refuses")
        assert {Path(name).name for name in case["artefacts"]} == {"inputs.pt", "generated_0.py"}
        assert any(matches(entry.pattern, case["id"]) for entry in read_known(KNOWN_DEFECTS))


def test_bench_reports_times_and_their_ratio(suite):
    done = suite("--device", "cpu", "--bench", "-k", "4x33")
    (case,) = done.cases
    facts = case["facts"]
    assert facts["bytes"] == 2 * 128 * (8 + 4 + 4)
    assert f"{facts['eager_us'] / facts['compiled_us']:.2f}" in done.stdout
    assert "GB/s" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "message"),
    [
        (["--device", "sim", "--bench"], {}, 2, "refuses to time the simulator"),
        (["--device", "cpu"], {"TORCHDYNAMO_DISABLE": "1"}, 3, "turns torch.compile off"),
    ],
)
def test_refusals(suite, arguments, variables, status, message):
    done = suite(*arguments, **variables)
    assert (done.returncode, done.cases) == (status, [])
    assert message in done.stderr
