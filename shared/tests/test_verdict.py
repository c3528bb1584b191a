"""Properties of the verdict, over seeded, generated fleets."""

import json
import os
from random import Random
from xml.etree import ElementTree

import pytest
from generated_fleets import generate_fleet, save_fleet, slow_down

from accel_testkit.reports.merging import _combine, merge
from accel_testkit.results import Expectation, Verdict

FAILURES = [Verdict.FAIL, Verdict.CRASH, Verdict.HANG]


def lose_case(random, runs):
    if cases := random.choice(runs).cases:
        cases.remove(random.choice(cases))


def lose_card(random, runs):
    run = random.choice(runs)
    card = random.choice(run.cards)
    run.cases = [case for case in run.cases if case.card != card]


def lose_all(attribute):
    def lose(random, runs):
        lost = getattr(random.choice(runs), attribute)
        runs[:] = [run for run in runs if getattr(run, attribute) != lost]

    return lose


def set_on_a_run(**changes):
    return lambda random, runs: vars(random.choice(runs)).update(changes)


def simulate(random, runs):
    random.choice(runs).environment["simulated"] = True


def fail_case(random, runs):
    if cases := random.choice(runs).cases:
        random.choice(cases).verdict = random.choice(FAILURES)


def weaken_case(random, runs):
    if passes := [case for case in random.choice(runs).cases if case.verdict is Verdict.PASS]:
        weaker = [Verdict.FALLBACK, Verdict.UNSUPPORTED, Verdict.KNOWN]
        random.choice(passes).verdict = random.choice(weaker)


DISQUALIFYING = [
    lose_case,
    lose_card,
    *map(lose_all, ["title", "node", "suite"]),
    set_on_a_run(complete=False),
    set_on_a_run(filtered=True),
    set_on_a_run(job="6"),
    simulate,
    fail_case,
]


def standing(report):
    """Higher is better."""
    return (not report.objections(), report.status() == 0)


def random_fleet(random):
    return generate_fleet(random, nodes=random.randint(2, 4), cards=random.randint(1, 3))


@pytest.mark.parametrize("damage", DISQUALIFYING)
def test_a_sound_fleet_qualifies_and_any_one_loss_ends_that(damage):
    for random in map(Random, range(20)):
        runs = random_fleet(random)
        assert standing(_combine(runs)) == (True, True)
        damage(random, runs)
        assert _combine(runs).objections()


def test_taking_away_or_worsening_never_improves_the_verdict():
    for seed in range(200):
        random = Random(seed)
        runs = random_fleet(random)
        before = standing(_combine(runs))
        for _ in range(8):
            random.choice(DISQUALIFYING + [weaken_case] * 10)(random, runs)
            if not runs:
                break
            after = standing(_combine(runs))
            assert after <= before, seed
            before = after


@pytest.mark.parametrize("seed", range(15))
def test_files_agree_and_no_merge_beats_its_worst_part(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    random = Random(seed)
    runs = random_fleet(random)
    for _ in range(seed % 3):
        random.choice(DISQUALIFYING + [weaken_case] * 5)(random, runs)
    out = tmp_path / "out"
    report = merge([save_fleet(runs, tmp_path / "runs")], out)
    for run in runs:
        for case in run.cases:
            case.run = 0
        assert standing(report) <= standing(run)
    stored = json.loads((out / "results.json").read_text())
    assert (stored["qualified"], stored["exit_status"]) == (standing(report)[0], report.status())
    junit = ElementTree.parse(out / "junit.xml").find("testsuite")
    assert (junit.get("failures") == junit.get("errors") == "0") == (report.status() == 0)
    assert ("NOT QUALIFIED" not in (out / "report.html").read_text()) == stored["qualified"]
    assert merge([out], tmp_path / "again").objections() == report.objections()


@pytest.mark.parametrize(
    ("nodes", "cards", "noise", "timings"),
    [(1, 4, 0.02, 2), (1, 8, 0.03, 1), (4, 8, 0.05, 4), (16, 8, 0.10, 16)],
)
def test_noise_raises_no_alarm_and_a_card_at_70_percent_is_named(nodes, cards, noise, timings):
    for random in map(Random, range(10)):
        runs = generate_fleet(random, nodes, cards, ["graph"], noise, timings)
        report = _combine(runs)
        report.conclude()
        assert report.outliers == []
        slow_down(runs, "node000", 1, speed=0.7)
        report.conclude()
        assert {outlier.place for outlier in report.outliers} == {("node000", 1)}
        assert report.qualified


def test_a_slow_card_is_plotted_and_fails_on_request_but_only_on_hardware(tmp_path):
    runs = generate_fleet(Random(0), nodes=2, cards=4)
    slow_down(runs, "node001", 2, speed=0.5)
    strict = Expectation(even_speed=True)
    report = merge([save_fleet(runs, tmp_path / "real")], tmp_path / "out", expected=strict)
    assert (report.status(), report.objections()) == (
        1,
        ["slower than their peers: node001 card 2"],
    )
    assert '<circle class="outlier"' in (tmp_path / "out/report.html").read_text()
    for run in runs:
        run.environment["simulated"] = True
    assert merge([save_fleet(runs, tmp_path / "sim")], tmp_path / "out").outliers == []


@pytest.mark.parametrize(
    ("fails", "cann", "blame"),
    [
        (lambda case: case.place == ("node000", 1), "9", "card"),
        (lambda case: case.node == "node000", "9", "node"),
        (lambda case: case.node == "node000", "8", "release"),
        (lambda case: True, "9", "release"),
    ],
)
def test_a_failure_points_at_a_card_a_node_or_the_release(fails, cann, blame):
    runs = generate_fleet(Random(0), nodes=3, cards=2, suites=["graph"])
    for run, version in zip(runs, [cann, "9", "9"], strict=True):
        run.environment["versions"] = {"cann": version}
    report = _combine(runs)
    for case in filter(fails, report.cases):
        case.verdict = Verdict.FAIL
    report.conclude()
    assert {case.points_at for case in report.failures()} == {blame}
