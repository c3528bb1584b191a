"""The `acl-sim` command."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from acl_sim.activation import activate
from acl_sim.errors import SimulatorError
from acl_sim.faults import all_faults
from acl_sim.launch import launch
from acl_sim.settings import SETTINGS, chosen_settings, runtime_variables

BAD_USAGE = 2
CANNOT_RUN = 3


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("acl-sim", description="Run torch_npu on simulated NPUs.")
    parser.add_argument("--version", action="version", version=f"acl-sim {version('acl-sim')}")
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    run = actions.add_parser("run", help="run a command with simulated cards", allow_abbrev=False)
    for setting in SETTINGS.values():
        if setting.metavar:
            run.add_argument(setting.flag, metavar=setting.metavar, help=setting.help)
        else:
            run.add_argument(setting.flag, action="store_const", const="1", help=setting.help)
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...")
    run.set_defaults(action=run_command)

    ops = actions.add_parser("ops", help="list the modelled operators, or show what one takes")
    which = ops.add_mutually_exclusive_group()
    which.add_argument("name", nargs="?", metavar="NAME", help="an aclnn or torch_npu name")
    which.add_argument("--missing", action="store_true", help="list those that are not modelled")
    ops.add_argument("--operators", metavar="FILE", help=SETTINGS["operators"].help)
    ops.set_defaults(action=list_ops)

    actions.add_parser("faults", help="list the faults").set_defaults(action=list_faults)
    return parser


def run_command(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        return _refuse("name a command: acl-sim run -- python script.py", BAD_USAGE)
    given = {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}
    try:
        variables = runtime_variables({**chosen_settings(os.environ), **given})
    except SimulatorError as error:
        return _refuse(str(error), BAD_USAGE)
    try:
        environment = activate({**os.environ, **variables})
    except SimulatorError as error:
        return _refuse(str(error), CANNOT_RUN)
    return launch(command, environment)


def list_ops(arguments: argparse.Namespace) -> int:
    from acl_sim.ops_command import show_operators  # `run` starts sooner without the table

    try:
        show_operators(arguments)
    except SimulatorError as error:
        return _refuse(str(error), BAD_USAGE)
    return 0


def list_faults(_: argparse.Namespace) -> int:
    faults = all_faults()
    width = max(map(len, faults))
    for name, effect in faults.items():
        print(f"{name:{width}}  {effect}")
    return 0


def _refuse(cause: str, status: int) -> int:
    print(f"acl-sim: {cause}", file=sys.stderr)
    return status


def main(words: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(words)
    try:
        return int(arguments.action(arguments))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # `acl-sim ops | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
