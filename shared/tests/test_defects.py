import json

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
