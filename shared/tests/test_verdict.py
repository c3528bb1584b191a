"""Properties of the verdict, over seeded, generated fleets."""

import json
import os
from dataclasses import replace
from random import Random
from xml.etree import ElementTree

import pytest
from generated_fleets import RING, blamed, cases_on, generate_fleet, judged, save_fleet, slow_down

from accel_testkit.reports.merging import merge
from accel_testkit.results import Defect, HealthFinding, Verdict
from accel_testkit.verdict.judgement import conclude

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
    """The first run is spared: what no card passes is the release's lack, and no card's."""
    others = [run for run in runs if run.node != runs[0].node] or [replace(runs[0], cases=[])]
    if passes := [case for case in random.choice(others).cases if case.verdict is Verdict.PASS]:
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
    weaken_case,
]


def standing(report):
    """Higher is better."""
    return (report.qualified, report.exit_status == 0)


def random_fleet(random):
    return generate_fleet(random, nodes=random.randint(2, 4), cards=random.randint(1, 3))


@pytest.mark.parametrize("damage", DISQUALIFYING)
def test_a_sound_fleet_qualifies_and_any_one_loss_ends_that(damage):
    for random in map(Random, range(20)):
        runs = random_fleet(random)
        assert standing(judged(runs)) == (True, True)
        damage(random, runs)
        assert standing(judged(runs)) == (False, False)


def test_taking_away_or_worsening_never_improves_the_verdict():
    for seed in range(200):
        random = Random(seed)
        runs = random_fleet(random)
        before = standing(judged(runs))
        for _ in range(8):
            random.choice(DISQUALIFYING + [weaken_case] * 3)(random, runs)
            if not runs:
                break
            after = standing(judged(runs))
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
        conclude(run)
        assert standing(report) <= standing(run)
    stored = json.loads((out / "results.json").read_text())
    assert (stored["qualified"], stored["exit_status"]) == (standing(report)[0], report.exit_status)
    junit = ElementTree.parse(out / "junit.xml").find("testsuite")
    assert (junit.get("failures") == junit.get("errors") == "0") == (report.exit_status == 0)
    assert ("NOT QUALIFIED" not in (out / "report.html").read_text()) == stored["qualified"]
    assert merge([out], tmp_path / "again").grounds == report.grounds


def any_fleet(random):
    """Launched in any way, with links as well as cards."""
    return generate_fleet(
        random,
        nodes=random.randint(2, 5),
        cards=random.choice([4, 8]),
        suites=["graph", "hooks", RING],
        ranks_per_node=random.choice([1, 2, 3, 9]),
    )


def fail(cases, **facts):
    for case in cases:
        case.verdict = Verdict.FAIL
        case.facts |= facts


def card_that_computes_wrongly(runs):
    fail(cases_on(runs, "node001", card=2))
    fail(cases_on(runs, "node001", suite=RING), bad_links=[[2, 0], [1, 2], [2, 3]])


def card_in_alarm(runs):
    run = next(run for run in runs if run.node == "node001")
    run.health = [HealthFinding(2, "card-alarm", "faulty", "its health is Alarm", "reset")]
    fail(cases_on(runs, "node001", suite=RING))


def card_with_another_digest(runs):
    for case in (case for run in runs for case in run.cases if case.suite == "graph"):
        case.facts["product_digest"] = "b" if case.place == ("node001", 2) else "a"


def card_that_skips(runs):
    cases_on(runs, "node001", card=2)[0].verdict = Verdict.UNSUPPORTED


def card_with_slow_links(runs):
    for other in (0, 1, 3):
        slow_down(cases_on(runs, "node001", suite=RING), 0.5, f"2 to {other}")


def link_that_corrupts(runs):
    fail(cases_on(runs, "node001", suite=RING)[:1], bad_links=[[1, 3]])
    fail(cases_on(runs, "node001", suite=RING)[1:])


def bad_node(runs):
    fail(cases_on(runs, "node001"))
    fail(cases_on(runs, "node001", suite=RING))


def older_release(runs):
    for run in (run for run in runs if run.node == "node001"):
        run.environment["versions"] = {"cann": "8"}
    fail(cases_on(runs, "node001"))


FAULTS = {
    card_that_computes_wrongly: "node001 card 2",
    card_in_alarm: "node001 card 2",
    card_with_another_digest: "node001 card 2",
    card_that_skips: "node001 card 2",
    card_with_slow_links: "node001 card 2",
    (lambda runs: slow_down(cases_on(runs, "node001", card=2), 0.8)): "node001 card 2",
    link_that_corrupts: "node001 link 1-3",
    (
        lambda runs: slow_down(cases_on(runs, "node001", suite=RING), 0.5, "3 to 1")
    ): "node001 link 1-3",
    bad_node: "node001",
    (lambda runs: slow_down(cases_on(runs, "node001"), 0.5)): "node001",
    (lambda runs: fail(cases_on(runs, "node001", suite=RING))): "node001",
    older_release: "cann 8",
    (
        lambda runs: fail(
            case
            for run in runs
            for case in run.cases[:4]
            if case.id[-1] == "0" and run.suite == RING
        )
    ): "cann 9",
}


@pytest.mark.parametrize(("plant", "culprit"), FAULTS.items())
def test_a_healthy_fleet_qualifies_and_one_fault_is_blamed_on_exactly_its_part(plant, culprit):
    for random in map(Random, range(12)):
        runs = any_fleet(random)
        assert judged(runs).qualified
        plant(runs)
        report = judged(runs)
        assert blamed(report) == {culprit}
        assert all(each.rule and each.action for each in report.grounds)
        unfit = {node.name for node in report.nodes if node.answer == "unfit"}
        is_bad = culprit.startswith("node") and plant is not card_that_skips
        assert unfit == ({"node001"} if is_bad else set())


def test_the_first_screen_has_one_line_for_a_bad_card_and_its_node_is_to_be_drained(
    tmp_path, testkit
):
    runs = any_fleet(Random(0))
    card_that_computes_wrongly(runs)
    address = {"card": 2, "npu": 1, "chip": 0, "serial": "S123", "pci": "0000:81:00.0"}
    for run in runs:
        run.environment["doctor"] = {"cards": [address]}
    out = tmp_path / "out"
    names = "node[000-007]"
    status, output = testkit(
        "merge", save_fleet(runs, tmp_path / "runs"), "--out", out, "--expect-nodes", names
    )
    (line,) = (line for line in output.splitlines() if line.startswith("BAD"))
    assert line.startswith(
        "BAD node001 card 2 (NPU 1 chip 0, serial S123, PCI 0000:81:00.0): fails"
    )
    assert "To do: drain" in line
    assert (status, (out / "drain.txt").read_text()) == (1, "node001\n")
    assert (out / "never-reported.txt").read_text().split()[-2:] == ["node006", "node007"]
    (objection, *_) = json.loads((out / "results.json").read_text())["grounds"]
    assert objection["subjects"] == [{"node": "node001", "card": 2}]


def meet_defect(runs, on=lambda case: True, **keys):
    for run in runs:
        run.defects = [Defect("sum", "a wrong sum", release="cann 9", **keys)]
        for case in run.cases:
            if case.id.endswith("streams.py::test_0") and on(case):
                case.verdict, case.defect = Verdict.KNOWN, "sum"


@pytest.mark.parametrize(
    ("effect", "accepted", "status"),
    [("wrong answer", [], 4), ("wrong answer", ["sum"], 0), ("error", [], 0), ("crash", [], 0)],
)
def test_only_a_wrong_answer_bars_the_release_and_never_a_node(effect, accepted, status):
    runs = any_fleet(Random(0))
    meet_defect(runs, effect=effect)
    report = judged(runs, accepted=accepted)
    assert (report.exit_status, report.qualified) == (status, not status)
    assert report.answers == {"nodes": "fit", "release": "unfit" if status else "fit"}
    assert blamed(report) == ({"cann 9"} if status else set())


@pytest.mark.parametrize(("intermittent", "culprits"), [(True, set()), (False, {"node001 card 2"})])
def test_a_card_may_escape_a_race_but_no_other_defect(intermittent, culprits):
    runs = generate_fleet(Random(0), nodes=2, cards=4)
    meet_defect(runs, lambda case: case.place == ("node001", 2), intermittent=intermittent)
    assert blamed(judged(runs)) == culprits


def test_every_chip_that_the_driver_lists_is_due():
    runs = generate_fleet(Random(0), nodes=1, cards=1)
    for run in runs:
        listed = [{"card": card, "npu": card, "chip": 0} for card in range(8)]
        run.environment["doctor"] = {"cards": listed}
    (objection,) = judged(runs).grounds
    assert (objection.rule, objection.status, len(objection.subjects)) == ("card-untested", 3, 7)
    assert ("card 0 of 8" in objection.text, "--cards all" in objection.action) == (True, True)


def test_ranks_that_a_scheduler_confines_to_their_cards_add_up_to_their_node(tmp_path):
    runs = generate_fleet(Random(0), nodes=2, cards=1, suites=["graph"])
    for npu, run in zip((5, 4), runs, strict=True):
        doctor = {"cards": [{"card": 0, "npu": npu, "chip": 0}]}
        run.environment |= {"node": "n", "boot": "b", "doctor": doctor}
    fail(runs[0].cases)
    report = merge([save_fleet(runs, tmp_path / "runs")], tmp_path / "out")
    assert blamed(report) == {"n card 1"}
    assert {each.card: each.npu for each in report.nodes[0].addresses} == {0: 4, 1: 5}


@pytest.mark.parametrize("key", ["boot", "node_number"])
def test_nodes_of_one_name_are_told_apart(tmp_path, key):
    runs = generate_fleet(Random(0), nodes=2, cards=2, suites=["graph"])
    for number, run in enumerate(runs):
        run.environment |= {"node": "worker", key: str(number) if key == "boot" else number}
    fail(runs[1].cases)
    out = tmp_path / "out"
    assert blamed(merge([save_fleet(runs, tmp_path / "runs")], out)) == {"worker#2"}
    assert (out / "drain.txt").read_text() == "worker\n"
    assert len(merge([out, tmp_path / "runs"], tmp_path / "again").runs) == 2


def test_the_headline_states_the_level_the_suites_and_whether_health_was_tested():
    runs = generate_fleet(Random(0), nodes=1, cards=2, suites=["graph"])
    runs[0].level = "quick"
    untested = "at level quick for graph, on 1 node with 2 cards; the cards' health was not tested"
    assert judged(runs).scope == untested
    runs[0].proves_health = True
    assert judged(runs).scope.endswith("2 cards")
