"""Giving each node of a merge a name of its own, and each of its cards one number."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from accel_testkit.results import Report


@dataclass
class _Machine:
    runs: list[Report] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    numbers: dict[str, object] = field(default_factory=dict)
    """By job, the launcher's number for it."""

    def could_have_run(self, run: Report) -> bool:
        number, marks = run.environment.get("node_number"), _marks_of(run)
        if number is not None and self.numbers.get(run.job, number) != number and run.job:
            return False
        return not marks or not self.marks or bool(marks & self.marks)

    def add(self, run: Report) -> None:
        self.runs.append(run)
        self.marks |= _marks_of(run)
        if (number := run.environment.get("node_number")) is not None:
            self.numbers[run.job] = number


def _marks_of(run: Report) -> set[str]:
    """Ranks with cards of their own share the boot, and runs around a restart share the cards."""
    if "boot" not in run.environment:
        return set()
    serials = (each.get("serial") for each in run.doctor.get("cards", ()))
    return {str(each) for each in (run.environment["boot"], *serials) if each}


def tell_apart(runs: Sequence[Report]) -> None:
    """Containers often share a host name. Such nodes become `name#1`, `name#2` and so on."""
    machines: dict[str, list[_Machine]] = defaultdict(list)
    latest: dict[object, _Machine] = {}
    for run in runs:
        name = str(run.environment.get("node_name", run.node))
        key = (name, run.job, run.environment.get("node_number"), run.environment.get("boot"))
        if key not in latest:
            fitting = (each for each in machines[name] if each.could_have_run(run))
            latest[key] = next(fitting, None) or _Machine()
            if not latest[key].runs:
                machines[name].append(latest[key])
        latest[key].add(run)
    for name, namesakes in machines.items():
        for index, machine in enumerate(namesakes, start=1):
            _number_cards_alike(machine.runs)
            for run in machine.runs if len(namesakes) > 1 else ():
                run.environment |= {"node_name": name, "node": f"{name}#{index}"}
                for case in run.cases:
                    case.node = run.node


def _number_cards_alike(runs: Sequence[Report]) -> None:
    """A scheduler may confine each rank to its own cards, which its driver then numbers from 0."""
    runs = [run for run in runs if "boot" in run.environment and run.doctor.get("cards")]
    chips = sorted({(each["npu"], each["chip"]) for run in runs for each in run.doctor["cards"]})
    for run in runs:
        listed = run.doctor["cards"]
        if len({(each["npu"], each["chip"]) for each in listed}) in (len(chips), 0):
            continue
        number = {each["card"]: chips.index((each["npu"], each["chip"])) for each in listed}
        for each in listed:
            each["card"] = number[each["card"]]
        run.cards = [number.get(card, card) for card in run.cards]
        run.visible = [number.get(card, card) for card in run.visible]
        run.health = [replace(each, card=number.get(each.card, each.card)) for each in run.health]
        for case in run.cases if run.per_card else ():
            case.card = number.get(case.card, case.card)
