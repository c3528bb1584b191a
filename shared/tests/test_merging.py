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
    assert "1 result did not pass" in output


@pytest.mark.parametrize(
    ("second", "status", "message"),
    [
        (shard(1), 3, "lacks shard 2 of 2"),
        (shard(2, 3), 3, "lacks shard 1, 3 of 3"),
        (shard(2) | {"plan": "other"}, 3, "from the same cases, seed and device"),
        (shard(2) | {"seed": 1}, 3, "from the same cases, seed and device"),
        (shard(2) | {"complete": False, "error": "interrupted"}, 3, "did not finish (interrupted)"),
        (shard(2) | {"filtered": True}, 3, "only some cases were selected"),
        (shard(2) | {"environment": {"simulated": True}}, 3, "simulated and real runs are mixed"),
        (shard(2) | {"environment": {"versions": {"cann": "9"}}}, 3, "shards' versions differ"),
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
    status, output, _ = merge()
    assert (status, "n1: toy started long before the other ranks" in output) == (3, True)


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


def on_cards(count, verdict="pass"):
    return {
        str(card): {"id": "test_a.py::a", "verdict": verdict, "card": card} for card in range(count)
    }


def rank(index, count=2):
    return {"rank": {"index": index, "count": count}}


REGRESSED = dict.fromkeys(["kind", "suite", "id", "place", "before", "after"], "x")


@pytest.mark.parametrize(
    ("cases", "keys", "status", "message"),
    [
        (on_cards(2, "unsupported"), {}, 3, "n2 cards 0, 1: nothing passed in toy"),
        (on_cards(2, "unsupported") | on_cards(1), {}, 3, "n2 card 1: nothing passed in toy"),
        (on_cards(2) | {"b": "fallback"}, {}, 3, "n2 card 0: no case of toy passed in area"),
        (on_cards(2, "known") | {"b": "pass"}, {}, 1, "did not occur on other cards"),
        (on_cards(1), {}, 3, "n2: has fewer cards than its peers: 1 of 2"),
        (on_cards(2), {"planned": 6}, 3, "results are missing from its file"),
        (on_cards(2), {"suite": "other"}, 3, "n2: has no results of toy"),
        (on_cards(2), shard(1, 1) | rank(0, 16), 3, "lacks rank 1, 2,"),
        (on_cards(2), {"started": "2026-01-01T00:00:00+00:00"}, 3, "over 24 hours older"),
        (
            on_cards(2),
            {"comparison": {"baseline": "b", "changes": [REGRESSED | {"regression": True}]}},
            1,
            "1 case regressed",
        ),
    ],
)
def test_a_good_node_does_not_cover_for_another(save_results, merge, cases, keys, status, message):
    save_results("1", on_cards(2), {"node": "n1"}, started="2026-01-08T00:00:00+00:00")
    save_results("2", cases, {"node": "n2"}, **keys)
    found, output, merged = merge()
    assert (found, merged["qualified"]) == (status, False)
    assert message in output


def test_shards_of_two_jobs_are_not_taken_for_one(save_results, merge):
    for index in (1, 2):
        save_results(str(index), {str(index): "pass"}, job=f"10{index}", **shard(index))
    assert merge()[0] == 3


def test_the_verdict_keeps_the_cards_that_it_covers(save_results, merge):
    save_results("1", on_cards(1), {"node": "n1", "cards": 8})
    status, output, _ = merge()
    assert (status, "toy ran on card 0 of 8" in output) == (3, True)


def test_shards_on_two_nodes_qualify_neither(save_results, merge):
    for index in (1, 2):
        save_results(str(index), {str(index): "pass"}, {"node": f"n{index}"}, **shard(index))
    status, output, _ = merge()
    assert (status, "only some shards of toy ran here" in output) == (3, True)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--expect-nodes=2", "2 nodes expected, but 1 reported"),
        ("--expect-cards=3", "n1: has fewer cards than expected: 2 of 3"),
        ("--baseline=more-cards", "fewer cards than the baseline"),
        ("--baseline=more-suites", "the baseline also has other"),
    ],
)
def test_what_was_expected_is_still_missed_by_a_later_merge(
    save_results, testkit, tmp_path, monkeypatch, option, message
):
    monkeypatch.chdir(tmp_path)
    save_results("more-cards", on_cards(3), {"node": "n1"})
    save_results("run", on_cards(2), {"node": "n1"})
    save_results("other", on_cards(2), {"node": "n1"}, suite="other")
    assert testkit("merge", "run", "other", "--out", "more-suites")[0] == 0
    assert testkit("merge", "run", "--out", "first", option)[0] == 3
    status, output = testkit("merge", "first", "--out", "second")
    assert (status, message in output) == (3, True)


def test_nothing_in_a_folder_is_left_out_unsaid(save_results, testkit, merge, tmp_path):
    failing = save_results("elsewhere", {"a": "fail"}, {"node": "n1"})
    testkit("merge", failing, "--out", tmp_path / "rack-a")
    save_results("all/rack-b", {"a": "pass"}, {"node": "n2"})
    (tmp_path / "all/rack-a").symlink_to(tmp_path / "rack-a")
    failing.rename(tmp_path / "all/renamed.json")
    status, output, merged = merge(tmp_path / "all")
    assert (status, len(merged["runs"]), "renamed.json" in output) == (1, 2, True)
    assert testkit("merge", tmp_path / "all", "--out", tmp_path / "all/rack-b")[0] == 2


def test_a_refused_merge_leaves_no_green_report(save_results, merge, tmp_path):
    path = save_results("run", {"a": "pass"})
    assert merge(path)[2]["qualified"]
    path.write_text("{")
    merge(path)
    status, _, merged = merge(path)
    assert (status, merged["qualified"]) == (2, False)
    assert json.loads((tmp_path / "merged/previous.json").read_text())["qualified"]


@pytest.mark.parametrize(("peer", "qualified"), [("unsupported", True), ("pass", False)])
def test_an_optional_area_applies_if_a_peer_has_it(save_results, merge, peer, qualified):
    for node, verdict in (("n1", "unsupported"), ("n2", peer)):
        cases = on_cards(1) | {"b": verdict}
        save_results(node, cases, {"node": node}, expected={"optional_areas": ["area"]})
    assert merge()[2]["qualified"] is qualified
