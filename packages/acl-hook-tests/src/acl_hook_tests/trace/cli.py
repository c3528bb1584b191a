"""The options of `acl-trace`, and the order of its work."""

from __future__ import annotations

import argparse
import contextlib
import difflib
import os
import re
import shlex
import shutil
import signal
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from acl_hook_tests.errors import BadInput, Unavailable
from acl_hook_tests.interposition.interposer import (
    MAX_FAILURES,
    UNBOUNDED,
    Failure,
    install_interposer,
    log_format,
)
from acl_hook_tests.interposition.preload import make_preload_folder, preload_value
from acl_hook_tests.interposition.records import read_logs
from acl_hook_tests.interposition.symbols import SYMBOLS
from acl_hook_tests.sizes import parse_size
from acl_hook_tests.trace.chrome import write_trace
from acl_hook_tests.trace.launch import interruptible, run_command
from acl_hook_tests.trace.output import check_writable, replacing
from acl_hook_tests.trace.summary import Summary

BAD_USAGE = 2
CANNOT_RUN = 3
NOT_EXECUTABLE = 126
NOT_FOUND = 127


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "acl-trace",
        usage="acl-trace [options] -- COMMAND...",
        description="Record the ACL calls of a command and its children, in Chrome's trace format.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"acl-trace {version('acl-hook-tests')}")
    add("--out", type=Path, default="trace.json", metavar="FILE", help="default: %(default)s")
    add(
        "--fail",
        action="append",
        default=[],
        metavar="SYMBOL:N",
        help="fail each process's Nth call of SYMBOL (N+: and all later ones); may be repeated",
    )
    add("--limit", metavar="SIZE", help="cap each process's memory on each card, as in 8G")
    add("--list", action="store_true", help="print the covered functions")
    add(
        "--recover", type=Path, metavar="FOLDER", help="write the trace of an interrupted acl-trace"
    )
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def parse_failure(text: str) -> Failure:
    match = re.fullmatch(r"(\w+):([0-9]{1,18})(\+?)", text)
    if not match or int(match[2]) == 0:
        raise BadInput(f"--fail takes SYMBOL:N or SYMBOL:N+, with N from 1, not {text!r}")
    symbol, first = match[1], int(match[2])
    if symbol not in SYMBOLS:
        close = difflib.get_close_matches(symbol, SYMBOLS, n=1)
        advice = f"did you mean {close[0]}?" if close else "see --list"
        raise BadInput(f"--fail names {symbol}, which is not covered: {advice}")
    return Failure(symbol, first, UNBOUNDED if match[3] else first)


def trace(command: Sequence[str], out: Path, limit: int | None, failures: Sequence[Failure]) -> int:
    folder = make_preload_folder("acl-trace-")
    with contextlib.ExitStack() as unless_it_ran:
        unless_it_ran.callback(shutil.rmtree, folder, ignore_errors=True)
        library = install_interposer(folder, limit, failures)
        environment = {**os.environ, "LD_PRELOAD": preload_value([library], os.environ)}
        try:
            status = run_command(command, environment)
        except OSError as error:
            _say(f"cannot run {command[0]}: {error.strerror}")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
        unless_it_ran.pop_all()
    if not _convert(folder, out, failures):
        return status or CANNOT_RUN
    for process in {log.process for log in read_logs(folder)}:
        if Path("/proc", str(process), "exe").exists():
            _say(f"process {process} outlives the command: its later calls are not in the trace")
    shutil.rmtree(folder, ignore_errors=True)
    return status


def recover(folder: Path, out: Path) -> int:
    stamp = folder / "format"
    if not stamp.is_file():
        raise BadInput(f"{folder} is not a folder that acl-trace left behind")
    if stamp.read_bytes() != log_format().encode():
        raise BadInput(f"{folder} was written by another version of acl-trace")
    return 0 if _convert(folder, out, ()) else CANNOT_RUN


def _convert(folder: Path, out: Path, failures: Sequence[Failure]) -> bool:
    logs = read_logs(folder)
    summary = Summary(logs, failures)
    try:
        with interruptible(), replacing(out) as file:
            write_trace(file, logs, summary.add)
    except (OSError, KeyboardInterrupt) as error:
        cause = error.strerror if isinstance(error, OSError) else "interrupted"
        again = shlex.join(["acl-trace", "--recover", str(folder), "--out", "FILE"])
        _say(f"cannot write {out}: {cause}. The records are kept: run `{again}`")
        return False
    _say("\n".join(summary.lines()))
    _say(f"wrote {out}")
    return True


def _run(arguments: argparse.Namespace) -> int:
    if arguments.list:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        for symbol in SYMBOLS.values():
            print(f"{symbol.name}({', '.join(each.name for each in symbol.parameters)})")
        return 0
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    limit = None if arguments.limit is None else parse_size(arguments.limit)
    failures = [parse_failure(text) for text in arguments.fail]
    if len(failures) > MAX_FAILURES:
        raise BadInput(f"--fail can be given {MAX_FAILURES} times at most")
    if arguments.recover and (command or failures or limit is not None):
        raise BadInput("--recover runs no command, and takes only --out")
    if not arguments.recover and not (command and command[0]):
        raise BadInput("name a command: acl-trace --out trace.json -- python script.py")
    check_writable(arguments.out)
    if arguments.recover:
        return recover(arguments.recover, arguments.out)
    return trace(command, arguments.out, limit, failures)


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not change the exit status
        os.write(2, os.fsencode(f"acl-trace: {text}\n"))


def main(words: Sequence[str] | None = None) -> int:
    try:
        return _run(make_parser().parse_args(words))
    except (BadInput, Unavailable, OSError) as error:
        _say(str(error))
        return BAD_USAGE if isinstance(error, BadInput) else CANNOT_RUN
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
