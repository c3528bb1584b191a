"""The whole of `qualify`, with toy suites whose device counts as hardware."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

SUITES = """
import os
from pathlib import Path
from accel_testkit import Configuration, Suite
from accel_testkit.ranks import Rank

here = Path(__file__).parent
FIRST = Suite("first", "", here / "cases", ("rocm", "cpu"), known=lambda run: here.glob("shipped"))
RING = Suite("ring", "", here / "ring", ("rocm", "cpu"), per_card=False,
             configurations=lambda run: [Configuration("world", spans_nodes=True)])
OTHER = Suite("other", "", here / "cases", ("rocm", "cpu"), per_card=False,
              why_not=lambda stack: os.getenv("WHY_NOT"))
FOREIGN = Suite("foreign", "", here / "cases", ("npu", "cpu"))
PICKY = Suite("picky", "", here / "absent", ("rocm", "cpu"), why_not=lambda stack: "it is too old")
"""
ENTRY_POINTS = "[accel_testkit.suites]\n" + "".join(
    f"{name} = toys:{name.upper()}\n" for name in ("first", "ring", "foreign", "picky", "other")
)
CASES = """
def test_a(run):
    card = os.getenv("HIP_VISIBLE_DEVICES", "0,1").split(",")[run.card]
    if os.getenv("SLEEP"):
        open("sleeping", "w").write(str(os.getppid()))
        while os.path.exists("sleeping"): time.sleep(0.05)
    assert card != os.getenv("FAULTY")

def test_b(): pass
"""
PROBE = """
import os
CARDS = int(os.getenv("CARDS") or len(os.getenv("HIP_VISIBLE_DEVICES", "0,1").split(",")))
def pytest_accel_probe(): return {"cards": CARDS}
"""
RING_CONFTEST = """
from accel_testkit.ranks import Job, Ranks
RANKS = Ranks(lambda run: Job("toys:Rank", CARDS), parameter="group")
def pytest_configure(config): RANKS.register(config)
"""
RING_CASES = """
import os

def test_ring(group):
    names = set(group.gather(os.getenv("SLURMD_NODENAME")))
    broken = os.getenv("BROKEN_BETWEEN", "none").split()
    assert len(names) == 1 or not names.issuperset(broken)
"""
# The doctor sees a sound node, and `qualify` no suite that is really installed.
COMMAND = """
import os, sys
from dataclasses import replace
from accel_testkit.command.tools import main
from accel_testkit.qualify import choice, examination

examine = examination.examine
examination.examine = lambda: replace(examine("cpu"), findings=[])
examination.hardware_sign = lambda kind: None
choice.installed_suites = lambda: ["first", "foreign", "picky", "ring"]
sys.exit(main(["qualify", *sys.argv[1:]]))
"""


class Cluster:
    def __init__(self, toy):
        self.folder = toy.folder
        self.out = toy.folder / "results/qualify"
        own = {"PYTHONPATH": str(toy.folder), "ROCM_PATH": "/rocm", "MASTER_ADDR": "127.0.0.1"}
        self.environment = toy.environment | own

    def start(self, *arguments, launcher=(), **variables):
        return subprocess.Popen(
            [*launcher, sys.executable, "-c", COMMAND, *arguments],
            cwd=self.folder,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def wait(self, *processes):
        self.output = "".join(each.communicate(timeout=300)[0] for each in processes)
        return [each.returncode for each in processes]

    def qualify(self, *arguments, **variables):
        return self.wait(self.start(*arguments, **variables))[0]

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def objections(self):
        return [(each["rule"], each["subjects"]) for each in self.results["grounds"]]

    def wait_for_sleeper(self):
        """Returns the process of the suite whose case sleeps."""
        file, deadline = self.folder / "sleeping", time.monotonic() + 120
        while not (file.exists() and file.read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return psutil.Process(int(file.read_text()))


def task(rank, tasks, job=1):
    """The variables of a task of srun. `tasks` gives the node of each."""
    node, nodes = tasks[rank], sorted(set(tasks))
    return {
        "SLURM_JOB_ID": str(job),
        "SLURM_STEP_ID": "0",
        "SLURM_PROCID": str(rank),
        "SLURM_STEP_NUM_TASKS": str(len(tasks)),
        "SLURM_NODEID": str(node),
        "SLURM_LOCALID": str(tasks[:rank].count(node)),
        "SLURM_STEP_TASKS_PER_NODE": ",".join(str(tasks.count(each)) for each in nodes),
        "SLURM_STEP_NODELIST": f"n[0-{nodes[-1]}]",
        "SLURMD_NODENAME": f"n{node}",
    }


@pytest.fixture
def cluster(toy):
    toy.write(CASES)
    (toy.folder / "cases/conftest.py").write_text(PROBE)
    (toy.folder / "ring").mkdir()
    (toy.folder / "ring/conftest.py").write_text(PROBE + RING_CONFTEST)
    (toy.folder / "ring/test_ring.py").write_text(RING_CASES)
    (toy.folder / "toys.py").write_text(SUITES)
    (installed := toy.folder / "toys-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: toys\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(ENTRY_POINTS)
    return Cluster(toy)


def test_every_suite_that_applies_runs_on_every_card(cluster, testkit):
    assert cluster.qualify("--expect-cards=2", "--node-name=rack-3") == 0, cluster.output
    ran = [(case["suite"], case["card"]) for case in cluster.results["cases"]]
    assert sorted(set(ran)) == [("doctor", 0), ("first", 0), ("first", 1), ("ring", 0)]
    assert (cluster.results["qualified"], cluster.results["nodes"][0]["name"]) == (True, "rack-3")
    assert cluster.output.count("QUALIFIED") == 1
    assert cluster.output.count("picky does not apply: it is too old") == 1

    parts = [cluster.out / "doctor", cluster.out / "first"]
    status, output = testkit("merge", *parts, "--out", cluster.folder / "merged")
    assert (status, "has no results of ring" in output) == (3, True)


@pytest.mark.parametrize("mistake", ["--suites=nonsense", "--expect-crads=8", "--known=absent"])
def test_no_way_of_failing_to_start_leaves_a_green_report(cluster, save_results, mistake):
    green = save_results("results/qualify", {"a": "pass"}, suite="qualify", qualified=True)
    before = green.read_text()
    assert cluster.qualify(mistake) == 2
    assert not cluster.results["qualified"]
    assert ElementTree.parse(cluster.out / "junit.xml").find(".//error") is not None
    assert (cluster.out / "previous.json").read_text() == before


def test_only_a_qualified_node_or_a_rehearsal_exits_0(cluster):
    assert cluster.qualify(ROCM_PATH="") == 3
    assert "--rehearse" in cluster.output
    assert cluster.qualify("--suites=first", "-k", "test_a") == 3
    assert cluster.qualify("--suites=foreign", "--device=cpu") == 0
    assert "NOT QUALIFIED: cpu is not the hardware under test" in cluster.output


def test_a_wrong_answer_defect_bars_the_release_until_it_is_accepted(cluster):
    entry = "defect: sum\n cause: a wrong sum\n effect: wrong answer\n test_toy.py::test_a"
    (cluster.folder / "shipped").write_text(entry)
    assert cluster.qualify("--suites=first", CARDS="1") == 0, "its case passed"
    assert cluster.qualify("--suites=first", "--baseline", cluster.out, CARDS="1", FAULTY="0") == 4
    assert [rule for rule, _ in cluster.objections] == ["release-regression", "release-defect"]
    assert cluster.qualify("--suites=first", "--accept=sum", CARDS="1", FAULTY="0") == 0
    assert "Accepted defects: sum" in cluster.output


def test_ranks_with_cards_of_their_own_test_them_all_and_share_one_job(cluster):
    ranks = [
        cluster.start(FAULTY="2", HIP_VISIBLE_DEVICES=cards, **task(rank, [0, 0]))
        for rank, cards in enumerate(["0,1", "2,3"])
    ]
    assert cluster.wait(*ranks) == [1, 0], cluster.output
    assert cluster.objections == [("case-failed", [{"node": "n0", "card": 2}])]
    rings = [run["visible"] for run in cluster.results["runs"] if run["suite"] == "ring"]
    assert rings == [[0, 1, 2, 3]]


def test_a_dead_or_short_node_costs_only_its_own_results(cluster):
    tasks = [0, 1, 2, 3]
    ranks = [
        cluster.start("--suites=ring", "--wait=15", CARDS=cards, **task(rank, tasks))
        for rank, cards in [(1, "2"), (2, "1"), (3, "2")]
    ]
    assert cluster.wait(*ranks) == [3, 0, 0], cluster.output
    answers = {node["name"]: node["answer"] for node in cluster.results["nodes"]}
    assert answers == {"n0": "not proven", "n1": "fit", "n2": "unfit", "n3": "fit"}
    assert {case["node"] for case in cluster.results["cases"] if case["nodes"] == 2} == {"n1", "n3"}
    assert (cluster.out / "never-reported.txt").read_text() == "n0\n"
    assert (cluster.out / "drain.txt").read_text() == "n2\n"


@pytest.mark.parametrize(("broken", "drained"), [("n1", "n1\n"), ("n0 n2", "")])
def test_pairs_of_nodes_find_the_bad_node_or_path(cluster, broken, drained):
    ranks = [
        cluster.start("--suites=ring", CARDS="1", BROKEN_BETWEEN=broken, **task(rank, [0, 1, 2]))
        for rank in range(3)
    ]
    assert cluster.wait(*ranks) == [1, 0, 0], cluster.output
    assert cluster.objections == [("case-failed", [{"node": name} for name in broken.split()])]
    assert (cluster.out / "drain.txt").read_text() == drained


def test_nodes_to_which_different_suites_apply_do_not_wait_for_each_other(cluster):
    ranks = [
        cluster.start("--suites=other,ring", CARDS="1", WHY_NOT=why, **task(rank, [0, 1]))
        for rank, why in enumerate(["another chip", ""])
    ]
    assert cluster.wait(*ranks) == [0, 0], cluster.output
    assert {case["node"] for case in cluster.results["cases"] if case["nodes"] == 2} == {"n0", "n1"}


def test_a_second_job_is_kept_out_and_a_stuck_node_holds_up_no_report(cluster):
    options = ["--suites=first", "--cards=0", "--wait=10"]
    first = cluster.start(*options, CARDS="1", **task(0, [0, 1]))
    stuck = cluster.start(*options, CARDS="1", SLEEP="1", **task(1, [0, 1]))
    suite = cluster.wait_for_sleeper()
    others = [cluster.start(*options, **task(rank, [0, 1], job=2)) for rank in range(2)]
    assert cluster.wait(*others) == [2, 2]
    assert "another run is writing" in cluster.output
    suite.send_signal(signal.SIGSTOP)
    assert cluster.wait(first, stuck) == [3, 0], cluster.output
    assert cluster.objections == [("incomplete", [{"node": "n1"}])]


def test_if_the_first_node_dies_last_the_others_have_left_a_report(cluster):
    dying = cluster.start("--suites=first", SLEEP="1", CARDS="1", **task(0, [0, 1]))
    assert cluster.qualify("--suites=first", CARDS="1", **task(1, [0, 1])) == 0
    dying.kill()
    cluster.wait(dying)
    answers = {node["name"]: node["answer"] for node in cluster.results["nodes"]}
    assert answers == {"n0": "not proven", "n1": "fit"}


def test_under_mpiexec_one_report_points_at_the_faulty_card(cluster):
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    launcher = [mpiexec, "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    assert cluster.qualify("--suites=first", launcher=launcher, FAULTY="1") == 1, cluster.output
    cases = [case for case in cluster.results["cases"] if case["id"].endswith("test_a")]
    assert [(case["card"], case["points_at"]) for case in cases] == [(0, ""), (1, "card")]
