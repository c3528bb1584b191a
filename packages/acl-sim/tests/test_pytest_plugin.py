"""`pytest --acl-sim`, in a project of a user's."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

TESTS = """
import pytest, torch, torch_npu

def race(step):
    x, side = torch.zeros(4, device="npu"), torch.npu.Stream()
    torch.npu.synchronize()
    with torch.npu.stream(side):
        getattr(x, step)()
    x.zero_()  # nothing waits for either, so both are still queued when the test ends

@pytest.mark.parametrize("turn", [1, 2])
def test_racy(turn):
    race("exp_")

def test_clean():
    assert torch.npu.device_count() == 2
    assert torch.npu.get_device_name().startswith("Ascend950")

@pytest.mark.acl_sim_expect("race")
def test_expected():
    race("exp_")

@pytest.mark.acl_sim_expect("race")
def test_expected_but_absent():
    pass

@pytest.mark.acl_sim_ignore("race")
def test_ignored():
    race("exp_")

def test_racy_then_skips():
    race("exp_")
    pytest.skip("not today")

@pytest.mark.xfail(raises=AssertionError)
def test_racy_under_xfail():
    race("exp_")
    assert False

@pytest.fixture
def racy_then_skips():
    race("exp_")
    pytest.skip("no data")

def test_racy_fixture(racy_then_skips):
    pass

@pytest.mark.acl_sim_expect("race", "out of bounds")
def test_one_of_two_expected():
    race("exp_")

def test_suppressed():
    race("sin_")

def test_bad_index():
    torch.ones(4).npu().gather(0, torch.tensor([9]).npu())

def test_after_a_failed_kernel():
    assert torch.ones(4).npu().sum().item() == 4
"""


CALLS_MAIN = "import pytest, sys; print('started'); sys.exit(pytest.main(sys.argv[1:]))"


def run_pytest(folder, *options, start=("-m", "pytest")):
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    command = [sys.executable, *start, "--junit-xml=junit.xml", *options]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("start", "options"),
    [(["-u", "-c", CALLS_MAIN], []), (["-m", "pytest"], ["-n", "1"])],
    ids=["pytest.main", "xdist"],
)
def test_a_finding_fails_the_test_that_has_it(tmp_path, start, options):
    (tmp_path / "test_mine.py").write_text(TESTS)
    (tmp_path / "pytest.ini").write_text(
        "[pytest]\nacl_sim_cards = 2\nacl_sim_suppress = known.txt"
    )
    (tmp_path / "known.txt").write_text("race: aclnn*Sin # ours\nrace: gone.py # fixed since")
    done = run_pytest(tmp_path, "--acl-sim", "--acl-sim-soc=950", *options, start=start)
    assert re.search("7 failed, 5 passed.* 1 error", done.stdout), done.stdout + done.stderr
    assert done.stdout.splitlines().count("started") <= 1
    failures = {
        case.get("name"): case.find("failure").text
        for case in ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
        if case.find("failure") is not None
    }
    for name in ("test_racy[1]", "test_racy[2]"):
        assert "acl-sim: race" in failures[name]
        assert failures[name].count("test_mine.py:") == 4
    assert "expected race, but found nothing" in failures["test_expected_but_absent"]
    assert "expected out of bounds, but found race" in failures["test_one_of_two_expected"]
    assert "acl-sim: race" in failures["test_racy_then_skips"]
    assert "acl-sim: race" in failures["test_racy_under_xfail"]
    assert "kernel failure" in failures["test_bad_index"]
    assert done.stdout.count("stale suppression") == 1


def test_it_does_nothing_unless_asked(tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "import os\ndef test_plain(): assert 'ACL_SIM_HOME' not in os.environ"
    )
    (tmp_path / "pytest.ini").write_text("[pytest]\nfilterwarnings = error\nacl_sim_cards = 2")
    assert run_pytest(tmp_path).returncode == 0
    assert "no effect without --acl-sim" in run_pytest(tmp_path, "--acl-sim-cards=2").stderr
    done = run_pytest(tmp_path, "--acl-sim", "--acl-sim-no-check")
    assert "cards: 2, check: False" in done.stdout, done.stderr
    assert "1 failed" in done.stdout
    assert (
        "'0' is not a whole number" in run_pytest(tmp_path, "--acl-sim", "--acl-sim-cards=0").stderr
    )
