"""The `sparse-mla-specs` command."""

from __future__ import annotations

from collections import Counter, defaultdict
from importlib.util import find_spec
from pathlib import Path

from accel_testkit import CannotRun, Option, Report, Run, Stack, Suite, Table, UsageError, run_suite
from accel_testkit.sizes import parse_size
from sparse_mla_specs.limits import DEFAULT_MEMORY_LIMIT, format_size
from sparse_mla_specs.operators.table import OPERATORS
from sparse_mla_specs.spec.signature import RELEASES

_HERE = Path(__file__).parent
CHOICES = {
    "chip": ("950", "a2", "a3"),
    "compare": ("strict", "guarded", "operator", "stat_rel_err"),
    "operator": ("sparse_flash_mla", *OPERATORS),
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
        "test only this operator (all that the node has; sparse_flash_mla with --op or --cases)",
        choices=CHOICES["operator"],
        narrows=True,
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


def tests_sparse_flash_mla(run: Run) -> bool:
    """Whether its cases run, on itself or on its predecessor."""
    if run.options["operator"]:
        return run.options["operator"] in ("sparse_flash_mla", "sparse_attn_sharedkv")
    is_vendors = run.device == "npu" and not run.options["op"] and not run.options["cases"]
    return not (is_vendors and _predates_sparse_flash_mla(run.stack))


def _predates_sparse_flash_mla(stack: Stack) -> bool:
    cann = stack.version("cann")
    return cann is not None and cann.release[:2] < (9, 1)


def _vllm_serves_the_model() -> bool:
    """Such a vllm-ascend brings operators of its own, on any CANN."""
    package = find_spec("vllm_ascend")
    folders = (package and package.submodule_search_locations) or ()
    return any(Path(folder, "attention", "dsa_v1.py").exists() for folder in folders)


def _prepare(run: Run) -> None:
    if (reference := run.options["op"]) is not None and not all(reference.rpartition(":")):
        raise UsageError(f"--op must be MODULE:FUNCTION or FILE.py:FUNCTION, got {reference!r}")
    if run.options["sheet"] and not run.options["cases"]:
        raise UsageError("--sheet needs --cases")
    if not tests_sparse_flash_mla(run):
        for option in ("compare", "release"):
            if run.options[option] not in (None, "strict"):
                raise UsageError(f"--{option} applies to sparse_flash_mla only")
    memory_limit(run)
    if find_spec("torch") is None:
        raise CannotRun("torch is not installed here; the extra named stack brings it")


def _why_not(stack: Stack) -> str | None:
    if stack.family in ("910A", "310P"):
        return f"CANN has no SparseFlashMla for an {stack.chip}"
    if _predates_sparse_flash_mla(stack) and not _vllm_serves_the_model():
        return f"SparseFlashMla came with CANN 9.1.0, and this is {stack.versions['cann']}"
    return None


def _known(run: Run) -> list[Path]:
    """The vendor's defects excuse neither our CPU kernels nor the user's."""
    is_vendors = run.device == "npu" and not run.options["op"]
    return [_HERE / "known-defects.txt"] if is_vendors and not run.options["cases"] else []


def _tables(report: Report) -> list[Table]:
    return [*_attention_errors(report), *_operators_used(report)]


def _operators_used(report: Report) -> list[Table]:
    used = Counter(
        (str(case.facts["operator"]), str(case.facts["implementation"]))
        for case in report.cases
        if "implementation" in case.facts
    )
    rows = [[*pair, str(count)] for pair, count in sorted(used.items())]
    return (
        [Table("Served operators", ["operator", "implementation", "cases"], rows)] if rows else []
    )


def _attention_errors(report: Report) -> list[Table]:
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
    description="Holds DeepSeek-V4's attention operators, or your own kernel, against goldens.",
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
