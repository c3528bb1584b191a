"""`report.html`: one page that loads nothing and runs nothing."""

from __future__ import annotations

import base64
import contextlib
import functools
from collections import defaultdict
from pathlib import Path

import jinja2
from markupsafe import Markup

from accel_testkit.files import file_within, write_atomically
from accel_testkit.reports import figures, fleet_figures, headline, summary
from accel_testkit.results import CaseResult, Report, Subject, Verdict
from accel_testkit.text import printable

FAILURES_IN_FULL = 200
# A browser needs seconds to lay out more rows than this.
MAX_CASES_LISTED = 20_000
MAX_IMAGE_BYTES = 4 * 2**20
MAX_PAGE_IMAGE_BYTES = 32 * 2**20
IMAGE_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}


class _Images:
    """Artefacts as data URLs. Inside <img>, an SVG can neither run scripts nor load anything."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._room = MAX_PAGE_IMAGE_BYTES

    def url(self, name: str) -> str | None:
        media_type = IMAGE_TYPES.get(Path(name).suffix.lower())
        if media_type and (file := file_within(self._folder, name)):
            with contextlib.suppress(OSError):
                if (size := file.stat().st_size) <= min(MAX_IMAGE_BYTES, self._room):
                    self._room -= size
                    content = base64.b64encode(file.read_bytes()).decode()
                    return f"data:{media_type};base64,{content}"
        return None


def write_page(report: Report, path: Path) -> None:
    cases, runs = report.cases, report.each_run()
    several_suites = len({case.suite for case in cases}) > 1
    several_places = len({case.place for case in cases}) > 1

    def area(case: CaseResult) -> str:
        name = case.area or "other"
        return f"{case.suite}: {name}" if several_suites else name

    def place(case: CaseResult) -> str:
        card = case.card if runs[case.run].per_card else None
        return str(Subject(case.node if report.runs or card is None else "", card))

    def configuration(case: CaseResult) -> str:
        return case.configuration or "default"

    def short_name(case: CaseResult) -> str:
        name = case.id.partition("::")[2].removeprefix("test_") or case.id
        return f"{place(case)}: {name}" if several_places else name

    matrices = [
        figures.matrix(
            f"{suite} by configuration" if several_suites else "By configuration",
            cases,
            lambda case: case.area or "other",
            configuration,
            suite,
        )
        for suite in dict.fromkeys(case.suite for case in cases)
    ]
    plots = {
        "Slowest cases": figures.slowest(cases, short_name),
        "Time by area": figures.time_by(cases, area),
        "Cases by duration": figures.histogram(cases),
    }
    if several_places:
        if not several_suites and len(report.nodes) == 1:
            matrices.insert(0, figures.matrix("By card", cases, place, area))
        plots["Time by card"] = figures.time_by(cases, place)
    lists_passes = len(cases) <= MAX_CASES_LISTED
    areas = defaultdict(list)
    for case in cases:
        if lists_passes or case.verdict is not Verdict.PASS:
            areas[area(case)].append(case)
    page = _template().render(
        report=report,
        summary=summary,
        headline=headline,
        lines=headline.lines_of(report),
        address_of=headline.address_finder(report),
        grid=fleet_figures.fleet_grid(report) if report.runs or several_places else None,
        strips=[fleet_figures.strip_plot(plot) for plot in report.speed_plots],
        failures=[(index, case) for index, case in enumerate(cases) if case.verdict.failed],
        in_full=FAILURES_IN_FULL,
        known=[case for case in cases if case.verdict is Verdict.KNOWN],
        matrices=matrices,
        plots=plots,
        areas=areas,
        lists_passes=lists_passes,
        place=place,
        several_places=several_places,
        image_url=_Images(path.parent).url,
    )
    write_atomically(path, page)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    environment.filters["duration"] = figures.duration
    return environment.get_template("report.html")
