"""Results of fleets that do not exist, as `qualify` would leave them."""

import math

from accel_testkit.results import CaseResult, Expectation, Part, Report, Verdict


def generate_fleet(random, nodes, cards, suites=("graph", "hooks"), noise=0.03, timings=2):
    """A sound fleet: one run for each suite and node."""
    runs = []
    for suite in suites:
        for rank in range(nodes):
            node = f"node{rank:03}"
            cases = [
                CaseResult(
                    f"test_{area}.py::test_{number}",
                    Verdict.PASS,
                    area=area,
                    card=card,
                    suite=suite,
                    node=node,
                    facts={"replay_us": 50 * math.exp(random.gauss(0, noise))}
                    if area == "replay"
                    else {},
                )
                for card in range(cards)
                for area in ("replay", "streams")
                for number in range(timings)
            ]
            environment = {"device": "npu", "simulated": False, "chip": "Ascend910B3"}
            runs.append(
                Report(
                    suite,
                    environment | {"node": node, "cards": cards},
                    planned=len(cases),
                    complete=True,
                    cases=cases,
                    hardware="npu",
                    cards=list(range(cards)),
                    rank=Part(rank, nodes),
                    job="7",
                    expected=Expectation(list(suites), areas=["replay", "streams"]),
                )
            )
    return runs


def slow_down(runs, node, card, speed):
    for case in (case for run in runs for case in run.cases if case.place == (node, card)):
        case.facts = {name: value / speed for name, value in case.facts.items()}


def save_fleet(runs, folder):
    for index, run in enumerate(runs):
        (folder / str(index)).mkdir(parents=True)
        run.save(folder / str(index) / "results.json")
    return folder
