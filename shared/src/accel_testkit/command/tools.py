"""The `accel-testkit` command: qualify, check, defects, doctor, compare and merge."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path

from accel_testkit.command.arguments import (
    GATE_EPILOG,
    add_baseline_option,
    add_fleet_options,
    add_metrics_option,
    add_run_options,
    add_verdict_options,
    comma_list,
    expectation_of,
    number_above,
)
from accel_testkit.command.defects import SUMMARY as DEFECTS_SUMMARY
from accel_testkit.command.defects import add_defects_options
from accel_testkit.command.refusal import BadCommandLine, Parser, refuse_command_line
from accel_testkit.command.signals import run_until_stopped
from accel_testkit.errors import Exit, status_of_tool
from accel_testkit.node.doctor import examine
from accel_testkit.node.health.command import SUMMARY as CHECK_SUMMARY
from accel_testkit.node.health.command import add_check_options
from accel_testkit.qualify.command import qualify
from accel_testkit.qualify.rendezvous import require_no_job
from accel_testkit.reports.loading import load_report, read_baseline, results_file
from accel_testkit.reports.merging import merge
from accel_testkit.reports.metrics import write_report_metrics
from accel_testkit.reports.terminal import (
    make_console,
    print_comparison,
    print_findings,
    print_objections,
    print_summary,
)
from accel_testkit.text import counted, printable
from accel_testkit.verdict.baseline import SLOWDOWN, compare
from accel_testkit.verdict.gaps import MAX_SPAN_HOURS
from accel_testkit.verdict.judgement import conclude

# Shown even when they are absent.
COMPONENTS = ("driver", "firmware", "cann", "rocm", "torch", "torch_npu", "triton-ascend", "triton")
DEFAULT_OUT = {"qualify": Path("results", "qualify"), "merge": Path("results", "merged")}


def build_parser() -> argparse.ArgumentParser:
    parser = Parser("accel-testkit", description="Examine nodes and results.")
    version = metadata.version("accel-testkit")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    _add_qualify_options(add_command("qualify", "run the doctor and every suite, on every card"))

    add_check_options(add_command("check", CHECK_SUMMARY))
    add_defects_options(add_command("defects", DEFECTS_SUMMARY))

    doctor = add_command("doctor", "show what is installed here; exit 1 on a known problem")
    doctor.set_defaults(run=run_doctor)

    comparing = add_command("compare", "show what changed between two runs; exit 1 on a regression")
    comparing.add_argument("old", type=Path, metavar="OLD", help="a results file or its folder")
    comparing.add_argument("new", type=Path, metavar="NEW", help="likewise")
    comparing.add_argument(
        "--slowdown",
        type=number_above(1, "a factor above 1"),
        default=SLOWDOWN,
        metavar="FACTOR",
        help="show cases that take this many times as long (%(default)s)",
    )
    add_verdict_options(comparing)
    comparing.set_defaults(run=run_compare)
    for command in (doctor, comparing):
        command.add_argument("--json", action="store_true", help="print JSON")

    merging = add_command("merge", "make one report of shards, cards, nodes or suites")
    merging.add_argument(
        "results", type=Path, nargs="+", metavar="RESULTS", help="files, or folders to search"
    )
    merging.add_argument(
        "--out",
        type=Path,
        default=DEFAULT_OUT["merge"],
        metavar="DIR",
        help="where the merged results go (%(default)s)",
    )
    add_baseline_option(merging)
    add_fleet_options(merging)
    add_verdict_options(merging)
    add_metrics_option(merging)
    merging.epilog = f"With a run on hardware or a rehearsal, the {GATE_EPILOG}"
    merging.add_argument(
        "--max-span",
        type=number_above(0, "a positive number of hours", below=1e6),
        default=MAX_SPAN_HOURS,
        metavar="HOURS",
        help="object to runs that are this much older than the newest (%(default)g)",
    )
    merging.set_defaults(run=run_merge)
    return parser


def _add_qualify_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--suites",
        type=comma_list,
        metavar="A,B",
        help="run these, and not all that apply to the node's hardware",
    )
    add(
        "--device",
        choices=["auto", "npu", "rocm", "sim", "cpu", "cuda"],
        default="auto",
        help="run the suites that offer it; auto takes the hardware on any sign of it",
    )
    add(
        "--out",
        type=Path,
        default=DEFAULT_OUT["qualify"],
        metavar="DIR",
        help="where the report goes (%(default)s); the ranks of a job must share it",
    )
    add("--rehearse", action="store_true", help="take a simulated node for this one")
    add_run_options(parser, timeout=None, cards="split")
    add_fleet_options(parser)
    add_metrics_option(parser)
    add(
        "--wait",
        type=number_above(0, "a positive number of seconds"),
        default=300.0,
        metavar="S",
        help="give up on a rank that shows no sign of life for this long (%(default)g)",
    )
    parser.epilog = GATE_EPILOG
    parser.set_defaults(run=run_qualify)


def run_qualify(arguments: argparse.Namespace) -> int:
    return run_until_stopped("accel-testkit", lambda stop: qualify(arguments, stop))


def run_doctor(arguments: argparse.Namespace) -> Exit:
    diagnosis = examine()
    problems = sum(finding.severity == "problem" for finding in diagnosis.findings)
    if arguments.json:
        make_console().out(json.dumps(asdict(diagnosis), indent=2))
    else:
        console = make_console()
        facts = {key: getattr(diagnosis, key) for key in ("node", "system", "chip", "compiler")}
        facts |= dict.fromkeys(COMPONENTS, "") | diagnosis.versions
        for name, value in facts.items():
            console.print(printable(f"{name:<14} {value or 'not found'}"))
        for name, value in diagnosis.variables.items():
            console.print(printable(f"{name}={value}"))
        for address in diagnosis.cards:
            console.print(
                f"card {address.card:<9} NPU {address.npu} chip {address.chip} in npu-smi"
            )
        console.print()
        print_findings(console, [asdict(finding) for finding in diagnosis.findings])
        console.print(f"{counted(problems, 'problem')} found", style="bold")
    return Exit.FAILED if problems else Exit.PASSED


def run_compare(arguments: argparse.Namespace) -> Exit:
    new = load_report(results_file(arguments.new))
    baseline = read_baseline(arguments.old, {run.suite for run in new.each_run()})
    assert baseline
    accepted = [*new.expected.accepted, *arguments.accept]
    new.expected = replace(new.expected, even_speed=arguments.fail_slow, accepted=accepted)
    new.comparison = compare(baseline, new, arguments.slowdown)
    new.gate = False
    conclude(new)
    if arguments.json:
        make_console().out(json.dumps(asdict(new.comparison), indent=2))
    else:
        print_comparison(make_console(), new.comparison)
        print_objections(make_console(), replace(new, grounds=[e for e in new.grounds if e.status]))
    return new.exit_status


def run_merge(arguments: argparse.Namespace) -> Exit:
    expected = replace(expectation_of(arguments), span_hours=arguments.max_span)
    require_no_job(arguments.out)
    report = merge(arguments.results, arguments.out, arguments.baseline, expected)
    console = make_console()
    console.print(printable(f"{report.suite}: {counted(len(report.runs), 'run')}"), style="bold")
    print_summary(console, report, arguments.out)
    if arguments.metrics:
        write_report_metrics(arguments.metrics, report)
    return report.exit_status


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        arguments = build_parser().parse_args(words)
    except BadCommandLine as error:
        if words and words[0] in DEFAULT_OUT:
            refuse_command_line(words[0], error, words[1:], DEFAULT_OUT[words[0]])
        return Exit.USAGE
    return status_of_tool(lambda: arguments.run(arguments))
