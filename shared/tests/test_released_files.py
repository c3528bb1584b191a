"""The files in released/ were written, or accepted, by earlier releases. Never write them again."""

import json
from pathlib import Path

import pytest

from accel_testkit.reports.loading import load_report
from accel_testkit.verdict.known import read_known

RELEASED = Path(__file__).with_name("released")


def assert_holds(new, old):
    """All that `old` holds is in `new`."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASED.glob("*.json")))
def test_results_open_whole(tmp_path, name):
    load_report(RELEASED / name).save(tmp_path / name)
    assert_holds(*(json.loads((folder / name).read_text()) for folder in (tmp_path, RELEASED)))


def test_results_compare_as_they_did(testkit):
    status, output = testkit("compare", RELEASED / "baseline.json", RELEASED / "run.json", "--json")
    then = json.loads((RELEASED / "run.json").read_text())["comparison"]
    assert status == 1
    assert_holds(json.loads(output)["changes"], then["changes"])


@pytest.mark.parametrize(
    ("name", "status"), [("baseline", 0), ("run", 1), ("merged", 1), ("sick-node", 1)]
)
def test_results_merge_to_the_verdict_that_they_had(testkit, tmp_path, name, status):
    assert testkit("merge", RELEASED / f"{name}.json", "--out", tmp_path)[0] == status
    assert load_report(tmp_path / "results.json").qualified is (status == 0)


def test_a_stored_fleet_is_judged_by_todays_rules(testkit, tmp_path):
    merge = ["merge", RELEASED / "qualified-fleet.json", "--out", tmp_path]
    assert testkit(*merge)[0] == 4
    assert testkit(*merge, "--accept", "sum")[0] == 0


def test_a_known_failures_file_means_the_same():
    entries = read_known(RELEASED / "known.txt")
    assert [(each.pattern, each.reason, each.conditions) for each in entries] == [
        ("test_area.py::test_kn*", "reported, see #12", {"device": "rocm", "python": "3.*"}),
        ("test_area.py::test_gone[a b]", "removed: long ago", {}),
    ]
