import json
import time

import psutil
import pytest

from accel_testkit.node.launchers import find_launch, without_launcher

CONFTEST = """
from accel_testkit.ranks import Job, Ranks

RANKS = Ranks(lambda run: Job("toy_group:Group", {job}), parameter="group")

def pytest_configure(config):
    RANKS.register(config)
"""
GROUP = """
import os
from accel_testkit.ranks import Rank

class Group(Rank):
    def set_up(self):
        assert os.environ.get("BROKEN") != str(self.rank), "no card"
        with open("started", "a") as started:
            print(os.getpid(), file=started)

    def tear_down(self):
        assert "BROKEN_EXIT" not in os.environ, "cannot leave"
"""
SPANNING = '("npu", "cpu"), configurations=lambda run: [Configuration("all", spans_nodes=True)]'


def write(toy, cases, job="2", **keywords):
    toy.write(cases, **keywords)
    (toy.folder / "cases/conftest.py").write_text(CONFTEST.format(job=job))
    (toy.folder / "toy_group.py").write_text(GROUP)
    toy.environment["PYTHONPATH"] = str(toy.folder)


def started(toy):
    file = toy.folder / "started"
    return [int(line) for line in file.read_text().split()] if file.exists() else []


def survivors(toy):
    everyone = psutil.process_iter(["status"])
    living = {each.pid for each in everyone if each.info["status"] != psutil.STATUS_ZOMBIE}
    return living.intersection(started(toy))


def as_node(node):
    return {
        "RANK": str(node),
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "TORCHELASTIC_RUN_ID": "none",
        "MASTER_ADDR": "127.0.0.1",
    }


def test_one_start_serves_every_case_that_leaves_the_ranks_in_step(toy):
    cases = """
        import enum

        class Colour(enum.Enum):
            RED = 1

        @pytest.mark.parametrize("colour", list(Colour))
        def test_arguments(group, colour, seed):
            assert colour is Colour.RED and seed == group.seed
            assert group.gather(os.environ["RANK"]) == ["0", "1"]
            assert group.gather(7, to_all=False) == ([] if group.rank else [7, 7])
            group.record(**{f"of {group.rank}": os.environ["LOCAL_WORLD_SIZE"]})

        def test_lacking(group):
            unsupported("no such type")

        def test_wrong(group):
            group.barrier()
            assert False, "wrong sum"

        def times(group, factor):
            return group.rank * factor

        def test_values(ranks):
            assert ranks.run(times, factor=3) == [0, 3]

        def test_unpicklable(ranks):
            ranks.run(times, factor=lambda: 1)
    """
    write(toy, cases, "2, restart_after_failure=False")
    assert toy.run() == 1
    assert list(toy.verdicts.values()) == ["pass", "unsupported", "fail", "pass", "fail"]
    assert toy.cases["arguments[Colour.RED]"]["facts"] == {"of 0": "2", "of 1": "2"}
    assert toy.cases["lacking"]["reason"] == "no such type"
    assert toy.cases["wrong"]["reason"] == "ranks 0, 1: wrong sum"
    assert "cannot be sent to the ranks" in toy.cases["unpicklable"]["reason"]
    assert len(started(toy)) == 2


def test_crash_and_hang_cost_one_case_and_name_their_ranks(toy):
    cases = """
        def test_crash(group):
            if group.rank == 1:
                os.abort()
            group.barrier()

        def test_hang(group):
            if group.rank == 1:
                time.sleep(600)
            group.barrier()

        def test_uneven(group):
            if group.rank == 1:
                group.barrier()
    """
    write(toy, cases)
    toy.run("--timeout", 2)
    assert toy.verdicts == {"crash": "crash", "hang": "hang", "uneven": "fail"}
    crash, hang, uneven = toy.cases.values()
    assert crash["reason"].startswith("rank 1 was killed by signal 6")
    assert "in test_crash" in crash["log"]
    assert hang["reason"].splitlines() == [
        "rank 1 did not arrive where rank 0 waited within 2 s",
        "rank 1: at test_toy.py:11",
    ]
    assert "in test_hang" in hang["log"]
    assert uneven["reason"] == "rank 0 finished, and left rank 1 at a gather or barrier"
    assert not survivors(toy)


def test_failures_of_set_up_and_tear_down_are_reported(toy):
    write(toy, "@pytest.mark.parametrize('n', range(3))\ndef test_any(group, n): pass", "1")
    assert toy.run(BROKEN="0") == 1
    assert {case["reason"] for case in toy.cases.values()} == {"in the set-up, rank 0: no card"}
    assert toy.run(BROKEN_EXIT="1") == 1
    assert "cannot leave" in toy.results["cases"][-1]["log"]


def test_no_rank_outlives_a_killed_command(toy):
    write(toy, "def test_waits(group): time.sleep(600)")
    deadline = time.monotonic() + 100
    with toy.start() as command:
        while len(started(toy)) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        command.kill()
    while survivors(toy) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(started(toy)) == 2
    assert not survivors(toy)


def test_job_spans_nodes_that_agree_on_each_verdict(toy, testkit):
    cases = """
        def test_one_node_fails(group):
            assert group.rank != 3, "bad link"
            time.sleep(600)

        def test_layout(group):
            assert group.gather((group.node, group.local_rank)) == [(0, 0), (0, 1), (1, 0), (1, 1)]
            assert len(set(group.gather(os.environ["MASTER_PORT"]))) == 1
            group.record(node=group.node)
    """
    write(toy, cases, arguments=SPANNING)
    for command in [toy.start(**as_node(node)) for node in range(2)]:
        output = command.communicate(timeout=200)[0]
        assert command.returncode == 1, output
    for node in range(2):
        failed, passed = json.loads((toy.out / f"rank-{node}/results.json").read_text())["cases"]
        assert failed["reason"].startswith("rank 3 (on ")
        assert (passed["verdict"], passed["facts"]) == ("pass", {"node": node})
    assert testkit("merge", toy.out, "--out", toy.folder / "merged")[0] == 1
    merged = json.loads((toy.folder / "merged/results.json").read_text())
    assert {case["points_at"] for case in merged["cases"]} == {"link, node or release", ""}
    assert not survivors(toy)


@pytest.mark.parametrize("node", range(2))
def test_absent_node_fails_the_cases_that_need_it(toy, node):
    write(toy, "def test_a(group): pass\ndef test_b(group): pass", arguments=SPANNING)
    assert toy.run(**as_node(node), ACCEL_TESTKIT_NODE_WAIT="1") == 1
    cases = json.loads((toy.out / f"rank-{node}/results.json").read_text())["cases"]
    assert [f"node {1 - node} " in case["reason"] for case in cases] == [True, True]


def test_only_torchrun_itself_makes_its_variables_a_launch():
    assert find_launch({"RANK": "1", "WORLD_SIZE": "2"}) is None
    assert find_launch(as_node(1)).local_count == 1
    assert without_launcher(as_node(1)) == {"MASTER_ADDR": "127.0.0.1"}
