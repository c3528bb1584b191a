import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUITES = """
from pathlib import Path
from accel_testkit import Suite

cases = Path(__file__).with_name("cases")
FIRST = Suite("first", "", cases, ("rocm", "cpu"))
WHOLE = Suite("whole", "", cases, ("rocm", "cpu"), per_card=False)
FOREIGN = Suite("foreign", "", cases, ("npu", "cpu"))
"""
ENTRY_POINTS = """[accel_testkit.suites]
first = toys:FIRST
whole = toys:WHOLE
foreign = toys:FOREIGN
"""
# The doctor sees a sound ROCm node, and no suite that is really installed.
COMMAND = """
import sys
from dataclasses import replace
from accel_testkit.command.tools import main
from accel_testkit.command import qualify

examine = qualify.examine
qualify.examine = lambda: replace(examine("rocm"), findings=[])
qualify.installed_suites = lambda: ["first", "foreign", "whole"]
sys.exit(main(["qualify", *sys.argv[1:]]))
"""


class Node:
    def __init__(self, toy):
        self.folder = toy.folder
        self.out = toy.folder / "results/qualify"
        self.environment = toy.environment | {"PYTHONPATH": str(toy.folder), "ROCM_PATH": "/rocm"}

    def qualify(self, *arguments, launcher=(), **variables):
        process = subprocess.run(
            [*launcher, sys.executable, "-c", COMMAND, *arguments],
            cwd=self.folder,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        self.output = process.stdout
        self.results = json.loads((self.out / "results.json").read_text())
        return process.returncode


@pytest.fixture
def node(toy):
    toy.write("def test_a(run): assert str(run.card) != os.getenv('FAULTY')")
    (toy.folder / "cases/conftest.py").write_text("def pytest_accel_probe(): return {'cards': 2}")
    (toy.folder / "toys.py").write_text(SUITES)
    (installed := toy.folder / "toys-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: toys\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(ENTRY_POINTS)
    return Node(toy)


def test_every_suite_of_the_hardware_runs_on_every_card(node, testkit):
    assert node.qualify("--expect-nodes=1", "--expect-cards=2") == 0, node.output
    ran = [(case["suite"], case["card"]) for case in node.results["cases"]]
    assert ran == [("doctor", 0), ("first", 0), ("first", 1), ("whole", 0)]
    assert node.results["qualified"]
    assert node.output.count("QUALIFIED") == 1

    parts = [node.out / "doctor", node.out / "first"]
    status, output = testkit("merge", *parts, "--out", node.folder / "merged")
    assert (status, "whole has no results" in output) == (3, True)

    assert node.qualify("--suites=nonsense") == 2
    assert not node.results["qualified"]


def test_host_forms_do_not_qualify(node):
    assert node.qualify("--suites=foreign", ROCM_PATH="") == 0
    assert "NOT QUALIFIED: cpu is not the hardware under test" in node.output


def test_rank_0_gives_up_on_a_rank_that_left_only_old_results(node):
    slurm = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}
    node.out.mkdir(parents=True)
    (node.out / "results.json").write_text("{}")
    assert node.qualify("--suites=whole", "--wait=0.1", **slurm) == 0
    assert node.qualify("--suites=whole", "--wait=0.1", **slurm | {"SLURM_PROCID": "0"}) == 3
    assert "lack rank 1 of 2" in node.output


def test_under_mpiexec_one_report_points_at_the_faulty_card(node):
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    launcher = [mpiexec, "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    assert node.qualify("--suites=first", launcher=launcher, FAULTY="1") == 1, node.output
    cases = [case for case in node.results["cases"] if case["suite"] == "first"]
    assert [(case["card"], case["points_at"]) for case in cases] == [(0, ""), (1, "card")]
