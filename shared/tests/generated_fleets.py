"""Results of fleets that do not exist, as `qualify` would leave them."""

import math
from itertools import permutations

from accel_testkit.reports.merging import combine
from accel_testkit.results import CaseResult, Expectation, Part, Report, Verdict
from accel_testkit.verdict.judgement import conclude

RING = "ring"


def generate_fleet(
    random, nodes, cards, suites=("graph", "hooks"), noise=0.02, timings=2, ranks_per_node=1
):
    """A sound fleet. A node's ranks divide its cards, and the first runs the suite `ring`."""

    def time():
        return 50 * math.exp(random.gauss(0, noise))

    runs = []
    for suite in suites:
        for rank in range(nodes * ranks_per_node):
            node, local_rank = divmod(rank, ranks_per_node)
            if suite == RING and local_rank:
                continue
            own = [0] if suite == RING else list(range(local_rank, cards, ranks_per_node))
            cases = [
                CaseResult(f"test_{area}.py::test_{number}", Verdict.PASS, area=area, card=card)
                for card in own
                for area in ("speed", "streams")
                for number in range(timings)
            ]
            links = [f"{a} to {b}_us" for a, b in permutations(range(cards), 2)]
            for case in cases:
                case.suite, case.node = suite, f"node{node:03}"
                if case.area == "speed":
                    case.facts = {name: time() for name in (links if suite == RING else ["mm_us"])}
            environment = {"device": "npu", "simulated": False, "chip": "Ascend910B3"}
            environment |= {"node": f"node{node:03}", "cards": cards, "versions": {"cann": "9"}}
            runs.append(
                Report(
                    suite,
                    environment,
                    planned=len(cases),
                    complete=True,
                    cases=cases,
                    hardware="npu",
                    cards=own,
                    visible=list(range(cards)),
                    per_card=suite != RING,
                    rank=Part(rank, nodes * ranks_per_node),
                    job="7",
                    expected=Expectation(list(suites), areas=["speed", "streams"]),
                )
            )
    return runs


def cases_on(runs, node, card=None, suite=None):
    cases = (case for run in runs for case in run.cases if case.node == node)
    if suite:
        return [case for case in cases if case.suite == suite]
    return [case for case in cases if case.suite != RING and card in (None, case.card)]


def slow_down(cases, speed, prefix=""):
    for case in cases:
        for name in case.facts:
            case.facts[name] /= speed if name.startswith(prefix) else 1


def judged(runs, **expected):
    report = combine(runs)
    report.expected = Expectation(**expected)
    conclude(report)
    return report


def blamed(report):
    return {str(part) for objection in report.grounds for part in objection.subjects}


def save_fleet(runs, folder):
    for index, run in enumerate(runs):
        (folder / str(index)).mkdir(parents=True)
        run.save(folder / str(index) / "results.json")
    return folder
