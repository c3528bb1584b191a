"""The suite's own parts, and what its report says of a bad link or a missing rank."""

import contextlib
import json
import os
import sys
import time
from itertools import permutations

import psutil
import pytest

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from accel_testkit import CaseResult, Report, Verdict
from npu_collective_tests.links import name_culprits
from npu_collective_tests.tables import tables
from npu_collective_tests.values import PERIOD, REDUCTIONS, UNWRITTEN, Values

CARDS = [f"card {number}" for number in range(4)]
LINKS = list(permutations(range(4), 2))


def start(out, simulator_options, *options, **variables):
    command = [sys.executable, "-m", "acl_sim", "run", *simulator_options, "--"]
    command += [sys.executable, "-m", "npu_collective_tests", "--level", "quick", "--out", out]
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "1", "OMP_NUM_THREADS": "1"}
    return psutil.Popen([*command, *options], env={**environment, **variables})


def listening_addresses(process):
    """All that it and its descendants listen on, until it ends."""
    found = set()
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in process.children(recursive=True):
                sockets = child.net_connections("tcp")
                found |= {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        time.sleep(0.25)
    return found


def results_in(out):
    return json.loads((out / "results.json").read_text())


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


def test_cards_of_two_modules_pass_and_listen_on_loopback_alone(tmp_path):
    suite = start(
        tmp_path,
        ["--cards", "16", "--given-cards", "0,1,8,9", "--check"],
        *["-k", "not (float16 or int or large)"],
        HCCL_INTRA_ROCE_ENABLE="0",
    )
    assert listening_addresses(suite) == {"127.0.0.1"}
    assert suite.wait() == 0
    results = results_in(tmp_path)
    assert {case["verdict"] for case in results["cases"]} == {"pass"}
    assert {case["facts"]["links"] for case in results["cases"] if "links" in case["id"]} == {8}
    assert results["environment"]["doctor"]["variables"]["HCCL_INTRA_ROCE_ENABLE"] == "0"


def test_cards_that_hccl_cannot_join_are_refused_by_name(tmp_path, capfd):
    assert start(tmp_path, ["--cards", "16"], "--ranks", "9").wait() == 3
    assert "needs card n + 8 for each card n" in "".join(capfd.readouterr())


def test_two_nodes_form_one_job(tmp_path):
    launcher = {"TORCHELASTIC_RUN_ID": "test", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    launcher |= {"LOCAL_WORLD_SIZE": "1", "LOCAL_RANK": "0"}
    selection = ["-k", "by_send or pipeline or (int64 and all_reduce)"]
    nodes = [
        start(tmp_path, ["--soc", "950", "--cards", "1"], *selection, RANK=rank, **launcher)
        for rank in "01"
    ]
    assert [node.wait() for node in nodes] == [0, 0]
    cases = results_in(tmp_path / "rank-1")["cases"]
    verdicts = {case["id"].partition("[")[0]: case["verdict"] for case in cases}
    assert verdicts == {
        "test_collectives.py::test_values": "unsupported",
        "test_links.py::test_every_pair_by_send": "pass",
        "test_point_to_point.py::test_a_pipeline_passes_micro_batches_in_order": "pass",
    }


def test_the_report_names_a_bad_link(tmp_path):
    fault = ["--fault", "hccl-bad-link", "--fault-card", "2", "--fault-peer", "1"]
    assert start(tmp_path, ["--cards", "3", *fault], "-k", "test_links").wait() == 1
    cases = results_in(tmp_path)["cases"]
    assert len(cases) == 2
    for case in cases:
        assert case["facts"]["broken"] == "the link from card 2 to card 1"
        assert case["facts"]["bad_links"] == [[2, 1]]
        assert "the link from card 2 to card 1" in case["reason"]


def test_a_hang_costs_one_case_and_names_the_missing_rank(tmp_path):
    selection = ["-k", "test_values and float32 and (reduce_scatter_tensor or all_to_all_single)"]
    start(tmp_path, ["--fault", "hccl-never-arrives"], "--timeout", "5", *selection).wait()
    cases = results_in(tmp_path)["cases"]
    assert [case["verdict"] for case in cases] == ["hang", "pass"]
    assert "rank 1 did not arrive where rank 0 waited" in cases[0]["reason"]
