import json

import pytest


@pytest.fixture
def merge(testkit, tmp_path):
    def run(*inputs):
        out = tmp_path / "merged"
        status, output = testkit("merge", *(inputs or [tmp_path]), "--out", out)
        return status, output, json.loads((out / "results.json").read_text())

    return run


def shard(index, count=2):
    return {"shard": {"index": index, "count": count}}


def test_all_shards_together_qualify(save_results, merge):
    save_results("1", {"a": "pass"}, **shard(1))
    save_results("2", {"b": "pass", "c": "unsupported"}, **shard(2))
    status, output, merged = merge()
    assert (status, merged["qualified"], len(merged["cases"])) == (0, True, 3)
    assert "except for 1 result that did not pass" in output


@pytest.mark.parametrize(
    ("second", "status", "message"),
    [
        (shard(1), 3, "lacks shard 2 of 2"),
        (shard(2, 3), 3, "lacks shard 1, 3 of 3"),
        (shard(2) | {"plan": "other"}, 3, "from the same cases, seed and device"),
        (shard(2) | {"seed": 1}, 3, "from the same cases, seed and device"),
        (shard(2) | {"complete": False, "error": "interrupted"}, 3, "did not finish (interrupted)"),
        (shard(2) | {"filtered": True}, 0, "only some cases were selected"),
        (shard(2) | {"environment": {"simulated": True}}, 0, "simulated and real runs are mixed"),
        (shard(2) | {"environment": {"versions": {"cann": "9"}}}, 0, "shards' versions differ"),
    ],
)
def test_shards_that_do_not_add_up_never_qualify(save_results, merge, second, status, message):
    save_results("1", {"a": "pass"}, **shard(1))
    save_results("2", {"b": "pass"}, **second)
    found, output, merged = merge()
    assert (found, merged["qualified"]) == (status, False)
    assert message in output


def test_a_node_that_wrote_nothing_is_missed(save_results, merge):
    for index in (0, 2):
        save_results(f"rank-{index}", {"a": "pass"}, rank={"index": index, "count": 3})
    status, output, _ = merge()
    assert (status, "lacks rank 1 of 3" in output) == (3, True)


def test_a_rank_left_over_from_an_earlier_job_is_pointed_out(save_results, merge):
    for index, time in enumerate(["10:00:00", "09:00:00", "10:00:05"]):
        keys = {"rank": {"index": index, "count": 3}, "started": f"2026-01-01T{time}+00:00"}
        save_results(f"rank-{index}", {"a": "pass"}, {"node": f"n{index}"}, **keys)
    (warning,) = merge()[2]["warnings"]
    assert warning.endswith("perhaps of an old job: toy on n1 rank 1")


def test_the_odd_node_is_named_and_a_shared_failure_blames_none(save_results, merge):
    for node, verdict, driver in [("n1", "pass", "25"), ("n2", "hang", "24"), ("n3", "pass", "25")]:
        environment = {"node": node, "versions": {"driver": driver}}
        save_results(node, {"a": verdict, "everywhere": "fail"}, environment)
    status, output, merged = merge()
    assert (status, merged["suspects"]) == (1, [{"node": "n2", "card": 0, "cases": 1}])
    assert "driver differs between runs: 24 (n2), 25 (n1, n3)" in output


def test_merging_again_counts_nothing_twice(save_results, merge, tmp_path):
    first = save_results("1", {"a": "pass"}, {"node": "n1"})
    save_results("2", {"a": "fail"}, {"node": "n2"}, suite="other")
    merged = merge()[2]
    assert merge()[2] == merged
    earlier = (tmp_path / "merged").rename(tmp_path / "earlier")
    assert merge(earlier, first)[2]["cases"] == merged["cases"]


def test_an_input_is_never_overwritten(save_results, testkit):
    path = save_results("run", {"a": "pass"})
    before = path.read_text()
    status, output = testkit("merge", path, "--out", path.parent)
    assert (status, "would overwrite" in output, path.read_text()) == (2, True, before)


def test_artefacts_come_along_but_only_from_the_runs_own_folder(save_results, merge, tmp_path):
    path = save_results("run", {"a": {"verdict": "fail", "artefacts": ["in.txt", "../out.txt"]}})
    path.with_name("in.txt").write_text("inside")
    (tmp_path / "out.txt").write_text("outside")
    _, output, merged = merge()
    (name,) = merged["cases"][0]["artefacts"]
    assert (tmp_path / "merged" / name).read_text() == "inside"
    assert "1 artefact not found" in output
