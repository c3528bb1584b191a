"""The suite, as the testkit sees it: a configuration for each route and number of PEs."""

from collections import Counter
from pathlib import Path

from accel_testkit import (
    CannotRun,
    Configuration,
    Option,
    Report,
    Run,
    Suite,
    Table,
    UsageError,
    Verdict,
    run_suite,
)
from rocshmem4py._settings import heap_bytes, init_timeout, requested_transport
from rocshmem4py._transports import NOT_BUILT, library_path

from .harness.routes import ROUTES, Route


def chosen_routes(run: Run) -> list[Route]:
    """Those that the user named, or else all of the device's."""
    offered = {name: route for name, route in ROUTES.items() if route.device == run.device}
    named = run.options["transport"] or requested_transport()
    if named == "auto":
        return list(offered.values())
    names = list(dict.fromkeys(named.split(",")))
    for name in names:
        if name not in offered:
            raise UsageError(
                f"--device {run.device} has no transport {name!r}: it has {', '.join(offered)}"
            )
    return [offered[name] for name in names]


def prepare(run: Run) -> None:
    try:
        routes = chosen_routes(run)
        heap_bytes()
        init_timeout()
    except ValueError as error:
        raise UsageError(str(error)) from None
    if run.device == "rocm" and not library_path("rocshmem").exists():
        raise CannotRun(f"{NOT_BUILT}. To test the host transports only, pass --device cpu")
    # What was asked for by name must run. Of the rest, the report says what is missing.
    if run.options["transport"] or requested_transport() != "auto":
        for route in routes:
            if obstacle := route.obstacle():
                raise CannotRun(f"cannot test {route.name}: {obstacle}")


def configurations(run: Run) -> list[Configuration]:
    found = []
    for route in chosen_routes(run):
        if route.obstacle():
            found.append(Configuration(f"{route.name}-missing", opt_in=True))
            continue
        for size, level in route.levels.items():
            found.append(Configuration(f"{route.name}-{size}", level=level))
    return found


def tables(report: Report) -> list[Table]:
    ran = Counter(case.configuration for case in report.cases)
    passed = Counter(case.configuration for case in report.cases if case.verdict is Verdict.PASS)
    rows = [[*name.rsplit("-", 1), f"{passed[name]} of {ran[name]}"] for name in ran if name]
    return [Table("By transport", ["transport", "PEs", "passed"], rows)]


SUITE = Suite(
    name="rocshmem4py-tests",
    distribution="rocshmem4py",
    description="Check the behaviour of rocSHMEM's host API on this node.",
    cases=Path(__file__).with_name("cases"),
    devices=("rocm", "cpu"),
    configurations=configurations,
    options=[
        Option(
            "--transport",
            f"test only these, separated by commas: {', '.join(ROUTES)}",
            metavar="NAMES",
        )
    ],
    prepare=prepare,
    tables=tables,
    variables=("ROCSHMEM4PY_TRANSPORT", "ROCSHMEM4PY_MPIEXEC", "ROCSHMEM_HEAP_SIZE"),
    timeout=60.0,
    per_card=False,
)


def main() -> int:
    return run_suite(SUITE)
