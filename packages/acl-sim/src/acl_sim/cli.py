"""The `acl-sim` command."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import TextIO

from acl_sim.activation import activate
from acl_sim.errors import SimulatorError
from acl_sim.faults import all_faults
from acl_sim.launch import Outputs, launch
from acl_sim.settings import SETTINGS, is_shapes_only, variables_for_options
from acl_sim.toolkit import watcher_variables

BAD_USAGE = 2
CANNOT_RUN = 3
SEARCH_PATHS = ("LD_LIBRARY_PATH", "PATH", "PYTHONPATH")
FORMATS: dict[str, Callable[[Mapping[str, str]], str]] = {
    "shell": lambda variables: "\n".join(
        f"export {name}={shlex.quote(value)}" for name, value in variables.items()
    ),
    "dotenv": lambda variables: "\n".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in variables.items()
    ),
    "json": lambda variables: json.dumps(variables, indent=2),
}


class BadUsage(SimulatorError):
    pass


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("acl-sim", description="Run torch_npu on simulated NPUs.")
    parser.add_argument("--version", action="version", version=f"acl-sim {version('acl-sim')}")
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    run = actions.add_parser("run", help="run a command with simulated cards", allow_abbrev=False)
    _add_settings(run)
    run.add_argument("--json", metavar="FILE", help="write the findings and the summary here")
    run.add_argument("--memory-report", metavar="FILE", help="plot each card's memory, as HTML")
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")
    run.set_defaults(action=run_command)

    ops = actions.add_parser("ops", help="list the modelled operators, or show what one takes")
    which = ops.add_mutually_exclusive_group()
    which.add_argument("name", nargs="?", metavar="NAME", help="an aclnn or torch_npu name")
    which.add_argument("--missing", action="store_true", help="list those that are not modelled")
    ops.add_argument("--operators", metavar="FILE", help=SETTINGS["operators"].help)
    ops.set_defaults(action=list_ops)

    env = actions.add_parser("env", help="print the variables that give a process simulated cards")
    _add_settings(env)
    env.add_argument("--format", choices=FORMATS, default="shell", help="(%(default)s)")
    env.set_defaults(action=print_environment)

    actions.add_parser("faults", help="list the faults").set_defaults(action=list_faults)
    return parser


def _add_settings(parser: argparse.ArgumentParser) -> None:
    for setting in SETTINGS.values():
        if setting.metavar:
            parser.add_argument(setting.flag, metavar=setting.metavar, help=setting.help)
        else:
            for value, flag in setting.switches.items():
                text = setting.help if value == "1" else f"turn {setting.flag} off"
                parser.add_argument(
                    flag, dest=setting.name, action="store_const", const=value, help=text
                )


def _variables_of(arguments: argparse.Namespace) -> dict[str, str]:
    given = {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}
    try:
        return variables_for_options(given, os.environ)
    except SimulatorError as error:
        raise BadUsage(str(error)) from None


def run_command(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise BadUsage("name a command: acl-sim run -- python script.py")
    variables = _variables_of(arguments)
    has_summary = is_shapes_only(variables) or bool(arguments.memory_report)
    # Asking for findings is choosing to check, which a suite would otherwise turn off.
    is_unchecked = arguments.json and variables.setdefault(SETTINGS["check"].variable, "1") == "0"
    if is_unchecked and not has_summary:
        raise BadUsage("--json has no effect with --no-check")
    environment = activate({**os.environ, **variables})
    if has_summary:
        environment.update(watcher_variables())
    outputs = Outputs(
        _open_for("--json", arguments.json), _open_for("--memory-report", arguments.memory_report)
    )
    return launch(command, environment, outputs, has_summary)


def _open_for(flag: str, path: str | None) -> TextIO | None:
    try:
        return open(path, "w", encoding="utf-8") if path else None
    except OSError as error:
        raise BadUsage(f"{flag}: cannot write {path}: {error.strerror}") from None


def print_environment(arguments: argparse.Namespace) -> int:
    if arguments.suppress:
        raise BadUsage("--suppress has no effect here: only `acl-sim run` and pytest apply it")
    inherited = {name: os.environ[name] for name in SEARCH_PATHS if name in os.environ}
    environment = activate({**inherited, **_variables_of(arguments)})
    print(FORMATS[arguments.format](dict(sorted(environment.items()))))
    return 0


def list_ops(arguments: argparse.Namespace) -> int:
    from acl_sim.ops_command import show_operators  # `run` starts sooner without the table

    try:
        show_operators(arguments)
    except SimulatorError as error:
        raise BadUsage(str(error)) from None
    return 0


def list_faults(_: argparse.Namespace) -> int:
    faults = all_faults()
    width = max(map(len, faults))
    for name, effect in faults.items():
        print(f"{name:{width}}  {effect}")
    return 0


def main(words: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(words)
    try:
        return int(arguments.action(arguments))
    except SimulatorError as error:
        print(f"acl-sim: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, BadUsage) else CANNOT_RUN
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # `acl-sim ops | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
