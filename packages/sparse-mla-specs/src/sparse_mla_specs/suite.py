"""The `sparse-mla-specs` command."""

from __future__ import annotations

from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

from accel_testkit import CannotRun, Option, Report, Run, Suite, Table, UsageError, run_suite
from sparse_mla_specs.limits import DEFAULT_MEMORY_LIMIT, format_size, parse_size

_HERE = Path(__file__).parent
CHOICES = {
    "chip": ("950", "a2", "a3"),
    "compare": ("strict", "guarded", "operator", "stat_rel_err"),
}
_OPTIONS = (
    Option(
        "--op",
        "test this function, which has the operator's signature",
        metavar="MODULE:FUNCTION",
        narrows=True,
    ),
    Option(
        "--cases",
        "run the cases of a TTK case file instead of the built-in ones",
        kind="path",
        metavar="FILE.csv",
        narrows=True,
    ),
    Option(
        "--chip",
        "whose rules and block sizes apply (the card's; 950 on cpu)",
        metavar="|".join(CHOICES["chip"]),
        narrows=True,
    ),
    Option(
        "--compare",
        "the pass criterion (strict)",
        metavar="|".join(CHOICES["compare"]),
        narrows=True,
    ),
    Option(
        "--memory-limit",
        f"refuse a case that needs more host memory ({format_size(DEFAULT_MEMORY_LIMIT)})",
        metavar="SIZE",
        narrows=True,
    ),
    Option(
        "--plugin-path",
        "print the file to hand to TTK's --plugin",
        prints=lambda: str(_HERE / "ttk" / "plugin.py"),
    ),
    Option(
        "--standin-path",
        "print the folder that gives TTK's CPU mode an operator, for PYTHONPATH",
        prints=lambda: str(_HERE / "standin"),
    ),
    Option(
        "--example-path",
        "print the path of an example case file",
        prints=lambda: str(_HERE / "example.csv"),
    ),
)


def memory_limit(run: Run) -> int:
    text = run.options["memory_limit"]
    try:
        return DEFAULT_MEMORY_LIMIT if text is None else parse_size(text)
    except ValueError as error:
        raise UsageError(f"--memory-limit: {error}") from None


def _prepare(run: Run) -> None:
    for option, choices in CHOICES.items():
        if (value := run.options[option]) not in (None, *choices):
            raise UsageError(f"--{option} must be one of {', '.join(choices)}, got {value!r}")
    if (reference := run.options["op"]) is not None and not all(reference.rpartition(":")):
        raise UsageError(f"--op must be MODULE:FUNCTION or FILE.py:FUNCTION, got {reference!r}")
    memory_limit(run)
    if find_spec("torch") is None:
        raise CannotRun("torch is not installed here; the extra named stack brings it")


def _tables(report: Report) -> list[Table]:
    checks = ("element", "row", "lse")
    facts = defaultdict(list)
    for case in report.cases:
        if checks[0] in case.facts:
            facts[case.facts["mode"], case.facts["dtype"]].append(case.facts)
    rows = [
        [
            *kind,
            str(len(cases)),
            *(f"{max(float(c[check]) for c in cases):.2f}" for check in checks),
        ]
        for kind, cases in sorted(facts.items())
    ]
    title = "Worst error against float64, over its bound"
    return [Table(title, ["mode", "dtype", "cases", *checks], rows)] if rows else []


SUITE = Suite(
    name="sparse-mla-specs",
    description="Holds the SparseFlashMla operator, or your own kernel, against a float64 golden.",
    cases=_HERE / "cases",
    devices=("npu", "cpu"),
    options=_OPTIONS,
    prepare=_prepare,
    tables=_tables,
    variables=("PYTHONPATH",),
    # The vendor's package compiles its binding on the first call.
    timeout=300.0,
)


def main() -> int:
    return run_suite(SUITE)
