"""The options that every suite command shares."""

from __future__ import annotations

import argparse
import math
from importlib import metadata
from pathlib import Path

from accel_testkit.context import LEVELS
from accel_testkit.suite import Suite

EPILOG = """exit status: 0 nothing failed and something passed; 1 the stack failed a case;
2 bad usage or input; 3 could not run, or nothing passed"""


def build_parser(suite: Suite) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(suite.name, description=suite.description, epilog=EPILOG)
    add = parser.add_argument
    add(
        "--device",
        choices=["auto", *suite.devices],
        default="auto",
        help=f"auto takes {suite.devices[0]} on any sign of it, else {suite.devices[1]}",
    )
    add("--level", choices=LEVELS, default="standard", help="how much to run (%(default)s)")
    add(
        "--out",
        type=Path,
        default=Path("results", suite.name),
        metavar="DIR",
        help="where the results go (%(default)s)",
    )
    add(
        "--timeout",
        type=_seconds,
        default=suite.timeout,
        metavar="S",
        help="the limit for each case (%(default)g)",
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
    for distribution in metadata.distributions(name=suite.distribution or suite.name):
        add("--version", action="version", version=f"%(prog)s {distribution.version}")
        break
    for option in suite.options:
        if option.kind == "switch" or option.prints:
            add(option.flag, action="store_true", help=option.help)
        else:
            convert = _existing_path if option.kind == "path" else str
            add(option.flag, type=convert, metavar=option.metavar, help=option.help)
    return parser


def _seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return value


def _existing_path(text: str) -> str:
    if not text or not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text!r} does not exist")
    return str(Path(text).absolute())
