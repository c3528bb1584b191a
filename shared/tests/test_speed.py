"""Who is called slow. benchmarks/accusations.py measures the rates on many more fleets."""

from random import Random

import pytest
from generated_fleets import blamed, cases_on, generate_fleet, judged, save_fleet, slow_down

from accel_testkit.reports.merging import merge


@pytest.mark.parametrize(
    ("nodes", "cards", "noise", "timings"),
    [(1, 2, 0.01, 2), (1, 8, 0.02, 1), (4, 8, 0.03, 4), (16, 8, 0.08, 16)],
)
def test_noise_raises_no_alarm_and_a_card_at_80_percent_is_named(nodes, cards, noise, timings):
    for random in map(Random, range(10)):
        runs = generate_fleet(random, nodes, cards, ["graph"], noise, timings)
        assert judged(runs).qualified
        slow_down(cases_on(runs, "node000", card=1), speed=0.8)
        assert blamed(judged(runs)) == {"node000 card 1"}
        assert judged(runs, even_speed=False).qualified


@pytest.mark.parametrize("speeds", [[0.8] * 4, [0.1] * 4, [0.8, 0.5, 0.3, 0.1], [0.5] * 6])
def test_half_the_cards_may_be_slow(speeds):
    runs = generate_fleet(Random(0), 1, 8, ["graph"])
    for card, speed in enumerate(speeds):
        slow_down(cases_on(runs, "node000", card), speed)
    assert blamed(judged(runs)) == {f"node000 card {card}" for card in range(len(speeds))}


def test_one_fast_card_accuses_no_other():
    runs = generate_fleet(Random(0), 1, 8, ["graph"])
    slow_down(cases_on(runs, "node000", card=0), speed=2)
    assert judged(runs).qualified


@pytest.mark.parametrize(
    ("name", "factor", "is_slow"),
    [("replay µs", 5, False), ("bytes_per_second", 0.5, True), ("bytes_per_second", 2, False)],
)
def test_rates_count_and_times_of_launches_do_not(name, factor, is_slow):
    runs = generate_fleet(Random(0), 1, 4, ["graph"])
    for case in runs[0].cases:
        case.facts = {name: 10 * (factor if case.card == 1 else 1)}
    assert blamed(judged(runs)) == ({"node000 card 1"} if is_slow else set())


def test_links_are_held_only_against_their_like():
    (run,) = generate_fleet(Random(0), 1, 4, ["ring"])
    times = {"0 to 1 near_us": 10, "2 to 3 near_us": 10, "0 to 2 far_us": 50, "1 to 3 far_us": 50}
    run.cases[0].facts = times
    assert judged([run]).qualified
    times["1 to 3 far_us"] = 100
    assert blamed(judged([run])) == {"node000 link 1-3"}


def test_simulated_times_are_not_judged():
    runs = generate_fleet(Random(0), 1, 4, ["graph"])
    slow_down(cases_on(runs, "node000", card=2), speed=0.5)
    runs[0].environment["simulated"] = True
    assert judged(runs).outliers == []


@pytest.mark.parametrize(("cann", "culprit"), [("9", "node000"), ("10", "cann 10")])
def test_a_baseline_shows_that_all_cards_are_slow(tmp_path, testkit, cann, culprit):
    old = save_fleet(generate_fleet(Random(0), 1, 8, ["graph"]), tmp_path / "old") / "0"
    runs = generate_fleet(Random(1), 1, 8, ["graph"])
    assert merge([save_fleet(runs, tmp_path / "same")], tmp_path / "out", old).qualified
    slow_down(runs[0].cases, speed=0.7)
    runs[0].environment["versions"] = {"cann": cann}
    new = save_fleet(runs, tmp_path / "new")
    assert blamed(merge([new], tmp_path / "out", old)) == {culprit}
    assert blamed(merge([tmp_path / "out"], tmp_path / "again")) == {culprit}
    assert testkit("compare", old, new / "0")[0] == 1
    assert testkit("compare", old, new / "0", "--no-fail-slow")[0] == 0


def test_a_slow_card_is_plotted(tmp_path):
    runs = generate_fleet(Random(0), nodes=2, cards=4)
    slow_down(cases_on(runs, "node001", card=2), speed=0.5)
    assert merge([save_fleet(runs, tmp_path / "runs")], tmp_path / "out").exit_status == 1
    assert '<circle class="outlier"' in (tmp_path / "out/report.html").read_text()
