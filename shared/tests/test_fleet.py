import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from accel_testkit import UsageError
from accel_testkit.node.launchers import Launch, find_launch
from accel_testkit.results import Part

FIVE_CASES = """
    @pytest.mark.parametrize("number", range(5))
    def test_case(number, run): assert str(run.card) != os.environ.get("FAULTY") or number < 3
"""
THREE_CARDS = """
import os
from accel_testkit import CannotRun

def pytest_accel_probe(run):
    if str(run.card) == os.environ.get("DEAD"):
        raise CannotRun("the card does not answer")
    return {"cards": 3}
"""
SLURM = {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2", "SLURM_LOCALID": "0"}


@pytest.fixture
def node(toy):
    toy.write(FIVE_CASES, '("rocm", "cpu")')
    (toy.folder / "cases" / "conftest.py").write_text(THREE_CARDS)
    return toy


def test_the_report_points_at_the_faulty_card(node):
    assert node.run("--cards", "all", FAULTY="1") == 1
    assert [case["card"] for case in node.results["cases"]] == [0] * 5 + [1] * 5 + [2] * 5
    assert [(each["card"], each["cases"]) for each in node.results["suspects"]] == [(1, 2)]
    assert "card 1: fails 2 cases of toy" in node.output
    assert "fails 2 cases of toy" in (node.out / "report.html").read_text()
    assert "--cards 1 --case" in node.results["cases"][9]["repro"]


def test_known_failures_do_not_hide_a_faulty_card(node):
    (node.folder / "known.txt").write_text("test_toy.py::*  # a vendor's bug")
    assert node.run("--cards", "all", "--known", "known.txt", device="rocm", FAULTY="1") == 1
    assert [each["card"] for each in node.results["suspects"]] == [1]
    assert not node.results["qualified"]


def test_a_dead_card_fails_and_stops_no_other(node):
    assert node.run("--cards", "0,2", DEAD="0") == 1
    verdicts = [(case["card"], case["verdict"]) for case in node.results["cases"]]
    assert verdicts == [(0, "fail")] + [(2, "pass")] * 5
    assert [each["card"] for each in node.results["suspects"]] == [0]


def test_a_card_that_does_not_exist_stops_the_run(node):
    assert node.run("--cards", "3") == 3
    assert "there is no card 3: this node has 3" in node.output


def test_exit_zero_leaves_a_broken_node_to_the_merge_but_not_bad_usage(node, testkit):
    assert node.run("--exit-zero", "-k", "a and") == 2
    assert node.run("--exit-zero", DEAD="0") == 0
    assert "the card does not answer" in node.output
    status, output = testkit("merge", node.out, "--out", node.folder / "merged")
    assert (status, "did not finish (the card does not answer)" in output) == (3, True)


def test_shards_cover_each_case_once_and_qualify_only_together(node, testkit):
    for index in (1, 2):
        assert node.run("--shard", f"{index}/2", "--cards=all", device="rocm") == 0
        assert "only some shards of toy ran here" in node.output
    assert testkit("merge", node.out / "shard-1", node.out / "shard-2", "--out", node.out)[0] == 0
    assert (len(node.cases), len(node.results["cases"])) == (5, 15)
    assert node.results["qualified"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--shard", "0/2"), "with I from 1 to N"),
        (("--shard", "auto"), "needs srun or mpiexec"),
        (("--cards", "local"), "needs srun or mpiexec"),
        (("--cards", "2-1"), "a list like 0,2-3"),
        (("--cards", "0-999999999"), "from 0 to 255"),
    ],
)
def test_a_bad_share_names_its_cause(node, arguments, message):
    assert node.run(*arguments) == 2
    assert message in node.output


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, None),
        (
            SLURM | {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"},
            Launch(Part(1, 2), 0, "7.0", key="7.0"),
        ),
        (SLURM | {"PMI_RANK": "1", "PMI_SIZE": "2"}, Launch(Part(1, 2), 0, "")),
        (
            SLURM | {"SLURM_NODEID": "3", "SLURM_STEP_TASKS_PER_NODE": "2(x3),4"},
            Launch(Part(1, 2), 0, "", 4, Part(3, 4)),
        ),
        (
            SLURM | {"PMI_RANK": "5", "PMI_SIZE": "8", "MPI_LOCALRANKID": "1"},
            Launch(Part(5, 8), 1, ""),
        ),
    ],
)
def test_the_rank_comes_from_the_innermost_launcher(variables, expected):
    assert find_launch(variables) == expected


def test_a_rank_that_is_no_number_is_refused():
    with pytest.raises(UsageError, match="SLURM_PROCID is 'x'"):
        find_launch(SLURM | {"SLURM_PROCID": "x"})


def test_a_task_of_srun_takes_its_shard_and_hides_its_rank_from_cases(toy):
    toy.write("def test_a(): assert 0\ndef test_b(): assert 'SLURM_PROCID' not in os.environ")
    assert toy.run("--shard", "auto", **SLURM) == 0
    results = json.loads((toy.out / "rank-1" / "results.json").read_text())
    assert [case["id"] for case in results["cases"]] == ["test_toy.py::test_b"]


@pytest.mark.parametrize(
    ("share", "results", "suspects"), [("--shard=auto", 5, []), ("--cards=local", 10, [1])]
)
def test_under_mpiexec_each_rank_writes_its_own_results(node, testkit, share, results, suspects):
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert mpiexec, "install accel-testkit[test], which brings an MPI"
    environment = node.environment | {
        "FAULTY": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    command = [mpiexec, "-n", "2", node.command, "--device=cpu", share, "--exit-zero"]
    subprocess.run(command, cwd=node.folder, env=environment, timeout=120, check=True)
    ranks = [node.out / "rank-0", node.out / "rank-1"]
    assert testkit("merge", *ranks, "--out", node.out)[0] == len(suspects)
    assert (node.results["complete"], len(node.results["cases"])) == (True, results)
    assert [each["card"] for each in node.results["suspects"]] == suspects
