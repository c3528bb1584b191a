"""The table of docs/releases.md, from the shipped files. `python -m ci.defect_table` writes it."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import groupby

from accel_testkit.command.defects import Listed, describe
from accel_testkit.command.registry import load_suite
from accel_testkit.results import WRONG_ANSWER
from ci.packages import ROOT
from ci.releases import RELEASES, SAMPLES

PAGE = ROOT / "docs" / "releases.md"
HEADING = "| torch_npu | Only on | Wrong answers | Errors and crashes |\n|-|-|-|-|\n"
PLACES = {
    "": "",
    "chip=Ascend*": "",
    "chip=Ascend950*": "950",
    "chip=Ascend910*": "910B",
    "device=cpu": "CPU",
}
NEVER_RUN = "device=cuda"


def table() -> str:
    suites = [load_suite(name) for name in SAMPLES]
    defects: dict[tuple[str, str], Listed] = {}
    releases_of = defaultdict(list)
    for release in RELEASES:
        versions = {"torch_npu": release, "torch": release.partition(".post")[0]}
        for defect in describe(versions, suites).defects:
            headings = [each for each in defect.where.split(" or ") if each != NEVER_RUN]
            places = [PLACES.get(each, f"`{each}`") for each in headings]
            key = defect.name, ", ".join(places) if all(places) else ""
            defects[key] = defect
            releases_of[key].append(release)
    groups = defaultdict(list)
    for (name, place), releases in sorted(releases_of.items(), key=lambda each: -len(each[1])):
        groups[_ranges(releases), place].append(defects[name, place])
    rows = []
    for (ranges, place), group in groups.items():
        wrong = [f"`{each.name}`" for each in group if each.effect == WRONG_ANSWER]
        others = [f"`{each.name}`" for each in group if each.effect != WRONG_ANSWER]
        rows.append(f"| {ranges} | {place} | {', '.join(wrong)} | {', '.join(others)} |\n")
    return HEADING + "".join(rows)


def _ranges(releases: list[str]) -> str:
    if len(releases) == len(RELEASES):
        return "all"
    runs = [list(run) for has_it, run in groupby(RELEASES, releases.__contains__) if has_it]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)


def page() -> str:
    return re.sub(rf"{re.escape(HEADING)}(\|.*\n)*", lambda _: table(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
