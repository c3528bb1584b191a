"""Which suites `qualify` runs on this node, and on which device."""

from __future__ import annotations

import argparse
import os
from dataclasses import dataclass, field

from accel_testkit.command.registry import installed_suites, load_suite
from accel_testkit.errors import CannotRun, UsageError
from accel_testkit.node.devices import (
    HARDWARE_SIGNS,
    hardware_sign,
    surrounding_simulator,
    worker_environment,
)
from accel_testkit.suite import Suite

# With two cards, the links are rehearsed too.
REHEARSED_NODE = {"cards": "2"}
NO_HARDWARE = (
    "there is no sign of an NPU or an AMD GPU here. To try the command on a simulated node, "
    "pass --rehearse"
)


@dataclass
class Choice:
    device: str
    """What stands for the node: "npu" or "rocm", in a rehearsal "sim", or a named host device."""
    suites: list[Suite] = field(default_factory=list)
    devices: dict[str, str] = field(default_factory=dict)
    """By suite."""
    obstacle: str = ""
    """Why nothing can run on this node. The other nodes of a fleet go on."""

    @property
    def is_rehearsal(self) -> bool:
        return self.device not in HARDWARE_SIGNS and not self.obstacle

    @property
    def hardware(self) -> str:
        if self.device in HARDWARE_SIGNS:
            return self.device
        return self.suites[0].devices[0] if self.suites else ""


def choose(arguments: argparse.Namespace) -> Choice:
    named = [load_suite(name) for name in arguments.suites or ()]
    try:
        kinds = _find_devices(arguments)
    except CannotRun as error:
        return Choice("none", obstacle=str(error))
    suites = named or [load_suite(name) for name in installed_suites()]
    devices = {}
    for suite in suites:
        if device := next((kind for kind in kinds if kind in suite.devices), None):
            devices[suite.name] = device
        elif "sim" in kinds and "npu" in suite.devices:
            devices[suite.name] = suite.devices[1]  # its host form stands for the cards
        elif named and arguments.device != "auto":
            raise UsageError(f"{suite.name} has no --device {arguments.device}")
        elif named:
            devices[suite.name] = suite.devices[1]
    chosen = sorted((each for each in suites if each.name in devices), key=_turn)
    if arguments.case and len(chosen) > 1:
        raise UsageError("--case names a case of one suite: choose that suite with --suites")
    obstacle = "" if chosen else f"no suite for {' or '.join(kinds)} is installed"
    return Choice(kinds[0], chosen, devices, obstacle)


def _turn(suite: Suite) -> tuple[bool, bool]:
    """The cards' health first, and last what takes all cards at once."""
    return not suite.per_card, not suite.proves_health


def _find_devices(arguments: argparse.Namespace) -> list[str]:
    device: str = arguments.device
    if arguments.rehearse and device in HARDWARE_SIGNS:
        raise UsageError(f"--rehearse uses no hardware, so it cannot take --device {device}")
    if device not in ("auto", "sim"):
        return [device]
    if surrounding_simulator():
        return ["sim"]
    if device == "auto" and not arguments.rehearse:
        if kinds := [kind for kind in HARDWARE_SIGNS if hardware_sign(kind)]:
            return kinds
        if not arguments.list:
            raise CannotRun(NO_HARDWARE)
        return list(HARDWARE_SIGNS)
    # From here on this process and its children are on the simulated node.
    os.environ.update(worker_environment("sim", REHEARSED_NODE))
    return ["sim"]
