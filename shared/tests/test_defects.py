import json
import subprocess
import sys

import pytest

from accel_testkit import Suite
from accel_testkit.command import defects

KNOWN = """
[torch_npu<2.11]
defect: old-crash
    cause: it aborts
    verdict: crash
    fixed: torch_npu 2.11.0
    a
[chip=Ascend950* torch=2.13.*]
defect: new-sum
    cause: a wrong sum
    workaround: add twice
    vendor-test: sums 2 1
    b
"""


@pytest.fixture
def ask(tmp_path, monkeypatch, testkit):
    (file := tmp_path / "known.txt").write_text(KNOWN)
    suite = Suite("toy", "", tmp_path, ("npu", "sim"), known=lambda run: [file], run_on=["2.13.0"])
    monkeypatch.setattr(defects, "installed_suites", lambda: ["toy"])
    monkeypatch.setattr(defects, "load_suite", lambda name: suite)
    return lambda *words: testkit("defects", *words)


def test_a_release_has_its_torchs_defects_and_says_who_is_hit(ask):
    (release,) = json.loads(ask("torch-npu==2.13.0", "--json")[1])["releases"]
    (defect,) = release["defects"]
    assert (defect["name"], defect["effect"]) == ("new-sum", "wrong answer")
    assert (defect["where"], release["never_run"]) == ("chip=Ascend950*", [])
    assert release["cann"][0] == "9.1.0"


def test_a_chip_settles_who_is_hit(ask):
    def places(chip):
        (release,) = json.loads(ask("torch_npu==2.13.0", "--chip", chip, "--json")[1])["releases"]
        return [defect["where"] for defect in release["defects"]]

    assert (places("Ascend950PR_9579"), places("Ascend910B3")) == ([""], [])
    assert ask("torch_npu==2.13.0", "--chip", "950")[0] == 2


def test_a_script_must_show_its_defect_just_where_expected(ask, tmp_path):
    (tmp_path / "defects").mkdir()
    heading = '"""Fails with: it aborts"""\n'
    (tmp_path / "defects/old_crash.py").write_text(f'{heading}raise SystemExit("it aborts")')
    (tmp_path / "defects/new_sum.py").write_text(f'{heading}assert missing, "it aborts"')
    assert "defects/new_sum.py" in ask("torch_npu==2.13.0")[1]
    program = f"""
from pathlib import Path
from accel_testkit.defect_scripts import check_scripts
for facts in {{"torch_npu": "2.10"}}, {{"torch": "2.13.0", "chip": "Ascend950"}}:
    print("problems:", check_scripts(Path({str(tmp_path / "known.txt")!r}), facts, (), True))
"""
    before, after = subprocess.check_output([sys.executable, "-c", program], text=True).split(
        "problems: 0"
    )
    assert "PROBLEM" not in before
    assert "old-crash: the defect is shown, but not expected" in after
    assert "new-sum: the defect is expected, but not shown" in after


def test_it_names_a_script_in_cpp_or_the_vendors_test(ask, tmp_path):
    (tmp_path / "defects").mkdir()
    (script := tmp_path / "defects/old_crash.cpp").touch()
    upgrade = ["torch_npu==2.10.0", "torch_npu==2.13.0"]
    releases = json.loads(ask(*upgrade, "--json")[1])["releases"]
    named = [(each["script"], each["vendor_test"]) for one in releases for each in one["defects"]]
    assert named == [(str(script), ""), ("", "sums 2 1")]
    assert "vendor's test: sums 2 1" in ask(*upgrade)[1]


def test_it_waits_for_no_heavy_import():
    command = [sys.executable, "-X", "importtime", "-m", "accel_testkit", "defects", "torch==2.13"]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "accel_testkit.command.defects" in imported
    assert not imported & {"torch", "pytest", "jinja2", "rich"}


def test_unknown_never_reads_as_clean(ask):
    assert "Never run on it, so more may be wrong: toy" in ask("torch_npu==2.12.0")[1]
    assert ask("rocshmem==3.5")[0] == 3


def test_an_upgrade_claims_only_what_was_seen(ask):
    found = json.loads(ask("torch_npu==2.10.0.post4", "torch_npu==2.13.0", "--json")[1])
    changes = [found[key] for key in ("fixes", "may_fix", "brings", "may_bring")]
    assert changes == [["old-crash"], [], [], ["new-sum"]]


@pytest.mark.parametrize("word", ["torch_npu", "torch_npu==new", "numpy==2"])
def test_a_bad_release_is_refused(ask, word):
    status, output = ask(word)
    assert (status, "is not PACKAGE==VERSION" in output) == (2, True)
