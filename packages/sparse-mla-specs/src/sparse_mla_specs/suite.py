"""The `sparse-mla-specs` command."""

from __future__ import annotations

from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

from accel_testkit import CannotRun, Option, Report, Run, Stack, Suite, Table, UsageError, run_suite
from accel_testkit.sizes import parse_size
from sparse_mla_specs.limits import DEFAULT_MEMORY_LIMIT, format_size
from sparse_mla_specs.spec.signature import RELEASES

_HERE = Path(__file__).parent
CHOICES = {
    "chip": ("950", "a2", "a3"),
    "compare": ("strict", "guarded", "operator", "stat_rel_err"),
    "operator": ("sparse_flash_mla", "sparse_attn_sharedkv"),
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
        "run the cases of a CSV file or workbook instead of the built-in ones",
        kind="path",
        metavar="FILE",
        narrows=True,
    ),
    Option("--sheet", "the sheet to read if --cases is a workbook (the first)", metavar="NAME"),
    Option(
        "--operator",
        "the operator to test (sparse_flash_mla)",
        choices=CHOICES["operator"],
    ),
    Option(
        "--release",
        "the ops-transformer release whose rules apply (that of the node's CANN)",
        choices=RELEASES,
    ),
    Option(
        "--treat-as",
        "the chip whose rules apply to a card that this package does not know",
        choices=CHOICES["chip"],
    ),
    Option(
        "--chip",
        "whose rules and block sizes apply (the card's; 950 on cpu)",
        choices=CHOICES["chip"],
        narrows=True,
    ),
    Option(
        "--compare",
        "the pass criterion (strict)",
        choices=CHOICES["compare"],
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
    if (reference := run.options["op"]) is not None and not all(reference.rpartition(":")):
        raise UsageError(f"--op must be MODULE:FUNCTION or FILE.py:FUNCTION, got {reference!r}")
    if run.options["sheet"] and not run.options["cases"]:
        raise UsageError("--sheet needs --cases")
    memory_limit(run)
    if find_spec("torch") is None:
        raise CannotRun("torch is not installed here; the extra named stack brings it")


def _why_not(stack: Stack) -> str | None:
    if stack.family in ("910A", "310P"):
        return f"CANN has no SparseFlashMla for an {stack.chip}"
    if (cann := stack.version("cann")) and cann.release[:2] < (9, 1):
        return f"SparseFlashMla came with CANN 9.1.0, and this is {stack.versions['cann']}"
    return None


def _known(run: Run) -> list[Path]:
    """The vendor's defects excuse neither our CPU kernels nor the user's."""
    is_vendors = run.device == "npu" and not run.options["op"]
    return [_HERE / "known-defects.txt"] if is_vendors and not run.options["cases"] else []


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
    known=_known,
    why_not=_why_not,
    # An older torch_npu cannot ask a 950 for batch consistency.
    optional_areas=lambda found: ["batch_invariance"] if found.get("rules") == "Ascend 950" else [],
    variables=("PYTHONPATH",),
    # The vendor's package compiles its binding on the first call.
    timeout=300.0,
)


def main() -> int:
    return run_suite(SUITE)
