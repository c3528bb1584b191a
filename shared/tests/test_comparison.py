import json

import pytest


@pytest.fixture
def compare(save_results, testkit):
    def run(old, new, *options, **new_keys):
        paths = save_results("old", old), save_results("new", new, **new_keys)
        status, output = testkit("compare", *paths, "--json", *options)
        return status, json.loads(output)

    return run


@pytest.mark.parametrize(
    ("before", "after", "kinds", "status"),
    [
        ("pass", "pass", [], 0),
        ("crash", "fail", [], 0),
        ("fail", "crash", ["new failure"], 1),
        ("known", "fail", ["new failure"], 1),
        ("pass", "hang", ["new failure"], 1),
        ("unsupported", "fail", ["new failure"], 1),
        (None, "fail", ["new failure"], 1),
        ("pass", "fallback", ["became fallback"], 1),
        ("pass", "unsupported", ["became unsupported"], 1),
        ("fallback", "unsupported", ["became unsupported"], 1),
        ("fail", "unsupported", ["became unsupported"], 0),
        ("pass", "known", ["became known"], 0),
        ("pass", None, ["vanished"], 1),
        ("fail", None, ["vanished"], 0),
        ("crash", "pass", ["fixed"], 0),
        (None, "pass", ["added"], 0),
    ],
)
def test_only_regressions_fail(compare, before, after, kinds, status):
    old, new = ({"steady": "pass"} | ({"case": each} if each else {}) for each in (before, after))
    found, comparison = compare(old, new)
    assert ([change["kind"] for change in comparison["changes"]], found) == (kinds, status)


@pytest.mark.parametrize(
    "narrowing", [{"filtered": True}, {"level": "quick"}, {"shard": {"index": 1, "count": 2}}]
)
def test_cases_that_were_not_asked_for_have_not_vanished(compare, narrowing):
    status, comparison = compare({"a": "pass", "b": "pass"}, {"a": "pass"}, **narrowing)
    assert (status, comparison["changes"]) == (0, [])
    assert "leaves out 1 case" in comparison["warnings"][0]


def test_an_incomplete_run_is_no_success(compare):
    assert compare({"a": "pass", "b": "pass"}, {"a": "pass"}, complete=False)[0] == 3


@pytest.mark.parametrize(
    ("before", "after", "options", "slower"),
    [
        ({"seconds": 1}, {"seconds": 2}, (), True),
        ({"seconds": 1}, {"seconds": 2}, ("--slowdown", 3), False),
        ({"seconds": 0.001}, {"seconds": 0.05}, (), False),
        ({"facts": {"replay µs": 10}}, {"facts": {"replay µs": 30}}, (), True),
        ({"facts": {"count": 10}}, {"facts": {"count": 30}}, (), False),
    ],
)
def test_slowdowns_are_shown_and_do_not_fail(compare, before, after, options, slower):
    old, new = ({"a": {"verdict": "pass", **keys}} for keys in (before, after))
    status, comparison = compare(old, new, *options)
    assert (status, [change["kind"] for change in comparison["changes"]]) == (
        0,
        ["slower"] * slower,
    )


def test_version_changes_and_mixed_runs_are_shown(save_results, testkit):
    simulated = {"device": "sim", "simulated": True, "versions": {"cann": "8.5.0"}}
    old = save_results("old", {"a": "pass"}, simulated)
    new = save_results("new", {"a": "pass"}, {"versions": {"cann": "9.1.0"}})
    status, output = testkit("compare", old.parent, new.parent)
    assert status == 0
    assert ["cann", "8.5.0", "9.1.0"] in [line.split() for line in output.splitlines()]
    assert "simulated and real runs are mixed" in output


def test_results_of_another_suite_are_refused(save_results, testkit):
    old, new = save_results("old", {}, suite="other"), save_results("new", {})
    assert testkit("compare", old, new) == (
        2,
        f"accel-testkit: {old} holds results of other, not of toy\n",
    )


def test_a_suite_with_a_baseline_fails_on_regressions_only(toy):
    toy.write("""
        def test_old_failure(): assert 0
        def test_steady(): assert 1
        def test_fragile(): assert "BREAK" not in os.environ
    """)
    assert toy.run() == 1
    first = toy.results
    assert toy.run("--baseline", toy.out) == 0
    assert "1 still failing" in toy.output
    assert not toy.results["qualified"]
    assert json.loads((toy.out / "baseline.json").read_text()) == first
    assert toy.run("--baseline", toy.out / "baseline.json", BREAK="1") == 1
    (change,) = (each for each in toy.results["comparison"]["changes"] if each["regression"])
    assert change["id"] == "test_toy.py::test_fragile"


@pytest.mark.parametrize("change", ["assert 0", "unsupported('gone')"])
def test_a_retry_cannot_turn_a_regression_green(toy, change):
    toy.write(f"def test_a(): assert 1\ndef test_b():\n    if 'BREAK' in os.environ: {change}")
    assert toy.run() == 0
    good = toy.results
    assert toy.run("--baseline", toy.out, "--known", "missing.txt") == 2
    assert [toy.run("--baseline", toy.out, BREAK="1") for _ in range(2)] == [1, 1]
    assert json.loads((toy.out / "baseline.json").read_text()) == good
    assert toy.run("--baseline", toy.out, "--out", "elsewhere", BREAK="1") == 1
