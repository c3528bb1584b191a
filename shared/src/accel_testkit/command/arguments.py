"""The options that every suite command shares."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import re
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from accel_testkit.command.refusal import Parser
from accel_testkit.context import LEVELS
from accel_testkit.node.names import NAME_VARIABLE, expand_names
from accel_testkit.results import Expectation, Part
from accel_testkit.suite import Suite

MAX_CARDS = 256
EPILOG = """exit status: 0 nothing unexpected happened; 1 a case failed, or a card is bad or slow;
2 bad usage or input; 3 could not run, or nothing passed"""
GATE_EPILOG = """exit status: 0 qualified; 1 a case failed, or a card, link or node is bad or slow;
2 bad usage or input; 3 something that was due could not run or is missing; 4 the nodes are fit,
but the release silently gives wrong answers"""


def build_parser(suite: Suite) -> argparse.ArgumentParser:
    parser = Parser(suite.name, description=suite.description, epilog=EPILOG)
    add = parser.add_argument
    add(
        "--device",
        choices=["auto", *suite.devices],
        default="auto",
        help=f"auto takes {suite.devices[0]} on any sign of it, else {suite.devices[1]}",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"where the results go (results/{suite.name}); under srun or mpiexec, DIR/rank-N",
    )
    add_run_options(parser, suite.timeout, cards="0")
    add("--pdb", action="store_true", help="open pdb where a case fails or calls breakpoint()")
    if distribution := next(iter(metadata.distributions(name=suite.package)), None):
        add("--version", action="version", version=f"%(prog)s {distribution.version}")
    for option in suite.options:
        if option.kind == "switch" or option.prints:
            add(option.flag, action="store_true", help=option.help)
        else:
            add(
                option.flag,
                type=_CONVERTERS[option.kind],
                choices=option.choices,
                metavar=option.metavar,
                help=option.help,
            )
    return parser


def add_run_options(parser: argparse.ArgumentParser, timeout: float | None, cards: str) -> None:
    """Those that `qualify` shares with the suites."""
    add = parser.add_argument
    add("--level", choices=LEVELS, default="standard", help="how much to run (%(default)s)")
    add(
        "--timeout",
        type=number_above(0, "a positive number of seconds"),
        default=timeout,
        metavar="S",
        help=f"the limit for each case ({timeout or 'as each suite sets it'})",
    )
    add("--seed", type=int, default=0, metavar="N", help="varies the inputs (%(default)s)")
    add("-k", dest="keyword", default="", metavar="EXPR", help="select cases, as pytest does")
    add("--case", action="append", default=[], metavar="ID", help="run this case; repeatable")
    add("-x", dest="exit_first", action="store_true", help="stop at the first failure")
    add("--list", action="store_true", help="print the selected cases, and run none")
    add(
        "--known",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="accepted failures, as lines of `CASE  # reason`; repeatable",
    )
    add("--strict", action="store_true", help="fail on the defects that the suite ships as known")
    add_baseline_option(parser)
    add(
        "--cards",
        type=_cards,
        default=cards,
        metavar="LIST",
        help="run every case on each of these: 0,2-3, or all, or split to divide all "
        "between a node's ranks, or local for the launcher's rank on this node (%(default)s)",
    )
    add(
        "--shard",
        type=_shard,
        metavar="I/N",
        help="run the Ith of N parts of the cases, from 1; auto takes the launcher's rank",
    )
    add(
        "--exit-zero",
        action="store_true",
        help="exit 0 once the results are written, and leave the verdict to `accel-testkit merge`: "
        "Open MPI ends every rank when one exits otherwise",
    )
    add("--job", metavar="NAME", help="names the job that this run is part of (the launcher's)")
    add(
        "--node-name",
        metavar="NAME",
        help=f"this node's name in the report ({NAME_VARIABLE}, or the scheduler's, or the host's)",
    )
    add_verdict_options(parser)


def add_verdict_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-slow",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="fail if a card, link or node is slower than its peers or the baseline",
    )
    parser.add_argument(
        "--accept",
        type=comma_list,
        action="extend",
        default=[],
        metavar="DEFECT[,DEFECT]",
        help="accept these shipped defects, which silently give wrong answers",
    )


def add_fleet_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--expect-nodes",
        type=_nodes,
        default=0,
        metavar="N|NAMES",
        help="object to fewer nodes, or to any that is missing of a list such as n[01-16]",
    )
    add("--expect-cards", type=_count, default=0, metavar="N", help="or to fewer cards on a node")


def expectation_of(arguments: argparse.Namespace) -> Expectation:
    nodes = getattr(arguments, "expect_nodes", 0)
    return Expectation(
        nodes=nodes if isinstance(nodes, int) else len(nodes),
        node_names=[] if isinstance(nodes, int) else nodes,
        cards=getattr(arguments, "expect_cards", 0),
        even_speed=arguments.fail_slow,
        accepted=arguments.accept,
    )


def take_node_name(arguments: argparse.Namespace) -> None:
    """Through the environment it reaches the doctor, the simulator and every child."""
    if arguments.node_name:
        os.environ[NAME_VARIABLE] = arguments.node_name


def comma_list(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def _nodes(text: str) -> int | list[str]:
    if not re.match(r"[^\W\d]", text):
        return _count(text)
    try:
        return expand_names(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_metrics_option(parser: argparse.ArgumentParser) -> None:
    text = "also write the verdict and the cards' speeds for Prometheus"
    parser.add_argument("--metrics", type=_new_file, metavar="FILE", help=text)


def _new_file(text: str) -> Path:
    path = Path(text).absolute()
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in a folder that exists")
    return path


def add_baseline_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="RESULTS",
        help="show what changed since these results, and hold cases and speeds against them",
    )


def _cards(text: str) -> list[int] | str:
    if text in ("all", "local", "split"):
        return text
    cards: set[int] = set()
    for word in text.split(","):
        span = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", word.strip())
        if not span or (first := int(span[1])) > (last := int(span[2] or span[1])):
            raise argparse.ArgumentTypeError(
                f"{text!r} is not all, split, local or a list like 0,2-3"
            )
        if last >= MAX_CARDS:
            raise argparse.ArgumentTypeError(f"cards are numbered from 0 to {MAX_CARDS - 1}")
        cards.update(range(first, last + 1))
    return sorted(cards)


def _shard(text: str) -> Part | str:
    if text == "auto":
        return text
    numbers = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor I/N with I from 1 to N")
    return Part(int(numbers[1]), int(numbers[2]))


def number_above(bound: float, description: str, below: float = math.inf) -> Callable[[str], float]:
    def convert(text: str) -> float:
        with contextlib.suppress(ValueError):
            if bound < float(text) < below:
                return float(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not {description}")

    return convert


def _existing_path(text: str) -> str:
    if not text or not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text!r} does not exist")
    return str(Path(text).absolute())


_CONVERTERS: dict[str, Callable[[str], object]] = {
    "text": str,
    "path": _existing_path,
    "integer": int,
    "number": number_above(-math.inf, "a finite number"),
}
