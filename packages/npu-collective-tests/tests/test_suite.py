"""The suite's own parts, and what its report says of a bad link or a missing rank."""

import json
import os
import subprocess
import sys
from itertools import permutations

import pytest

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from accel_testkit import CaseResult, Report, Verdict
from npu_collective_tests.links import name_culprits
from npu_collective_tests.tables import tables
from npu_collective_tests.values import PERIOD, REDUCTIONS, UNWRITTEN, Values

CARDS = [f"card {number}" for number in range(4)]
LINKS = list(permutations(range(4), 2))


def run(out, simulator_options, *options):
    command = [sys.executable, "-m", "acl_sim", "run", *simulator_options, "--"]
    command += [sys.executable, "-m", "npu_collective_tests", "--level", "quick", "--out", out]
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run([*command, *options], env=environment, capture_output=True, text=True)
    return done, json.loads((out / "results.json").read_text())["cases"]


@pytest.mark.parametrize("ranks", [1, 3, 200])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32])
def test_reductions_are_exact_in_the_type_itself(ranks, reduction, dtype):
    values = Values(1, ranks, dtype, reduction)
    total = values.of(ranks - 1, 5, PERIOD)
    for rank in reversed(range(ranks - 1)):
        total = REDUCTIONS[reduction](torch.stack([total, values.of(rank, 5, PERIOD)])).to(dtype)
    assert torch.equal(total, values.reduced(5, PERIOD))
    assert UNWRITTEN not in total


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ([(2, 1)], "the link from card 2 to card 1"),
        ([(3, 0), (3, 1), (3, 2), (0, 1)], "all that card 3 sends; the link from card 0 to card 1"),
        ([each for each in LINKS if 1 in each], "all that card 1 sends; all that card 1 receives"),
        (LINKS, "every link"),
    ],
)
def test_failed_pairs_name_a_link_or_a_card(bad, words):
    assert name_culprits(bad, LINKS, CARDS) == words


def test_the_tables_follow_the_definitions_of_nccl_tests():
    by_size = {"collective": "all_reduce", "bus factor": 1.5, "1000000 bytes_us": 50.0}
    by_pair = {"pair bytes": 10**6, "title": "pairs"}
    by_pair |= {f"{a} to {b}_us": 100.0 if (a, b) == (2, 1) else 20.0 for a, b in LINKS}
    cases = [CaseResult("case", Verdict.PASS, facts=facts) for facts in (by_size, by_pair)]
    speeds, pairs = tables(Report("suite", environment={"simulated": False}, cases=cases))
    assert speeds.rows == [["all_reduce", "1000000", "50.00", "20.00", "30.00"]]
    assert pairs.rows[2] == ["2", "50", "10", "", "50"]
    assert [sum(row) > 0 for row in pairs.shades] == [False, False, True, False]


def test_four_cards_pass_with_no_finding(tmp_path):
    done, cases = run(tmp_path, ["--cards", "4", "--check"], "-k", "not (float16 or int or large)")
    assert done.returncode == 0, done.stdout + done.stderr
    assert {case["verdict"] for case in cases} == {"pass"}
    assert "SIMULATED" in done.stdout


def test_the_report_names_a_bad_link(tmp_path):
    fault = ["--fault", "hccl-bad-link", "--fault-card", "2", "--fault-peer", "1"]
    done, cases = run(tmp_path, ["--cards", "3", *fault], "-k", "test_links")
    assert done.returncode == 1
    assert len(cases) == 2
    for case in cases:
        assert case["facts"]["broken"] == "the link from card 2 to card 1"
        assert "the link from card 2 to card 1" in case["reason"]


def test_a_hang_costs_one_case_and_names_the_missing_rank(tmp_path):
    selection = ["-k", "test_values and float32 and (reduce_scatter_tensor or all_to_all_single)"]
    _, cases = run(tmp_path, ["--fault", "hccl-never-arrives"], "--timeout", "5", *selection)
    assert [case["verdict"] for case in cases] == ["hang", "pass"]
    assert "rank 1 did not arrive where rank 0 waited" in cases[0]["reason"]
