"""The command, on the real stack."""

import sys
from pathlib import Path

import pytest

from accel_testkit.verdict.known import matches, read_known
from npu_inductor_tests.suite import KNOWN_DEFECTS


@pytest.mark.parametrize(
    ("setting", "status"),
    [
        ({"NPU_INDUCTOR_FALLBACK_LIST": "aten.gather"}, 3),
        # On this chip that is what the suite expects.
        ({"prefix": [sys.executable, "-m", "acl_sim", "run", "--soc", "Ascend910B", "--"]}, 0),
    ],
    ids=["fallback-list", "910B"],
)
def test_gather_says_fallback_where_aten_does_the_work(suite, setting, status):
    done = suite("--device", "sim", "--level", "quick", "-k", "4x33 or 10x5x8", **setting)
    assert {(case["verdict"], case["reason"]) for case in done.cases} == {
        ("fallback", "right, but the generated code calls aten.gather")
    }
    assert done.returncode == status


def test_the_cpu_back_end_accepts_minus_one(suite, tmp_path):
    chosen = "minus_one and (index_select or index_add)"
    done = suite("--device", "cpu", "--level", "quick", "--strict", "-k", chosen)
    assert done.returncode == 1, done.stderr
    assert len(done.cases) == 2
    for case in done.cases:
        assert case["reason"].startswith("accepted an index that eager refuses")
        assert {Path(name).name for name in case["artefacts"]} == {"inputs.pt", "generated_0.py"}
        assert any(matches(entry.pattern, case["id"]) for entry in read_known(KNOWN_DEFECTS))


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "message"),
    [
        (["--device", "sim", "--bench"], {}, 2, "refuses to time the simulator"),
        (["--device", "cpu", "--budget", "5"], {}, 2, "--budget needs --level full"),
        (["--device", "cpu", "--level", "full", "--budget", "0"], {}, 2, "seconds above 0"),
        (["--device", "cpu", "--real-compiler"], {}, 2, "--real-compiler needs --device sim"),
        (["--device", "cpu"], {"TORCHDYNAMO_DISABLE": "1"}, 3, "turns torch.compile off"),
    ],
)
def test_refusals(suite, arguments, variables, status, message):
    done = suite(*arguments, **variables)
    assert (done.returncode, done.cases) == (status, [])
    assert message in done.stderr
