"""Choosing the device, and the environment in which a worker reaches it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol, cast

from accel_testkit.errors import CannotRun
from accel_testkit.node.launchers import without_launcher


@dataclass(frozen=True)
class Signs:
    files: Sequence[str]
    variables: Sequence[str]


HARDWARE_SIGNS = {
    "npu": Signs(
        files=("/dev/davinci*", "/usr/local/Ascend", "/etc/ascend_install.info"),
        variables=(
            "ASCEND_HOME_PATH",
            "ASCEND_TOOLKIT_HOME",
            "ASCEND_OPP_PATH",
            "ASCEND_VISIBLE_DEVICES",
            "ASCEND_RT_VISIBLE_DEVICES",
        ),
    ),
    "rocm": Signs(
        files=("/dev/kfd", "/opt/rocm"),
        variables=("ROCM_PATH", "HIP_PATH", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    ),
}
# They decide which card a number means.
VISIBLE_CARDS = (
    "ASCEND_RT_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
)
# By device, those that take effect, each choosing among the cards that the one before it left.
_MASKS = {
    "npu": [["ASCEND_RT_VISIBLE_DEVICES"]],
    "sim": [["ASCEND_RT_VISIBLE_DEVICES"]],
    "rocm": [["ROCR_VISIBLE_DEVICES"], ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]],
    "cuda": [["CUDA_VISIBLE_DEVICES"]],
}


class Simulator(Protocol):
    """What the entry point `npu` of the group `accel_testkit.simulators` offers."""

    def is_active(self, environment: Mapping[str, str]) -> bool: ...

    def activate(
        self, environment: Mapping[str, str], defaults: Mapping[str, str]
    ) -> dict[str, str]:
        """The environment with simulated cards. Raises `RuntimeError` if it cannot be had."""

    def command_prefix(self, environment: Mapping[str, str]) -> list[str]:
        """The words before a command that give it the same simulator settings."""

    def as_new_job(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The same settings, on cards that no other process uses."""


def find_simulator() -> Simulator | None:
    for entry in entry_points(group="accel_testkit.simulators", name="npu"):
        return cast(Simulator, entry.load())
    return None


def surrounding_simulator() -> Simulator | None:
    """The simulator that this process was started under, if any."""
    simulator = find_simulator()
    return simulator if simulator and simulator.is_active(os.environ) else None


def with_own_simulated_cards(environment: Mapping[str, str]) -> dict[str, str]:
    """Workers that run side by side must not see each other's memory on a simulated card."""
    simulator = find_simulator()
    return simulator.as_new_job(environment) if simulator else dict(environment)


def hardware_sign(hardware: str, root: Path = Path("/")) -> str | None:
    """Something that shows that this machine is meant to have the hardware."""
    signs = HARDWARE_SIGNS[hardware]
    for pattern in signs.files:
        for path in sorted(root.glob(pattern.lstrip("/"))):
            return f"{path} exists"
    for variable in signs.variables:
        if os.environ.get(variable):
            return f"{variable} is set"
    return None


def visible_cards(device: str, environment: Mapping[str, str]) -> list[int]:
    """The driver's numbers of the cards that a process is shown. Empty if it is shown all."""
    cards: list[int] = []
    for names in _MASKS.get(device, ()):
        mask = next((environment[name] for name in names if environment.get(name)), "")
        if shown := _numbers_in(mask):
            cards = [cards[index] for index in shown if index < len(cards)] if cards else shown
    return cards


def showing_all_of(
    masks: Sequence[Mapping[str, str]], environment: Mapping[str, str]
) -> dict[str, str]:
    """The environment, with every card that one of a node's ranks is shown."""
    merged = dict(environment)
    for name in VISIBLE_CARDS:
        values = {mask.get(name, "") for mask in masks}
        if len(values) > 1 and "" in values:
            merged.pop(name, None)
        elif len(values) > 1:
            words = {word.strip() for value in values for word in value.split(",")}
            merged[name] = ",".join(sorted(words, key=lambda word: (len(word), word)))
    return merged


def _numbers_in(mask: str) -> list[int]:
    """A runtime stops reading at the first word that is none."""
    words = (word.strip() for word in mask.split(","))
    return [int(word) for word in itertools.takewhile(str.isdecimal, words)]


def choose_device(requested: str, offered: Sequence[str]) -> tuple[str, str]:
    """The device and why it was chosen. Any sign of hardware means hardware, working or not."""
    if requested != "auto":
        return requested, f"--device {requested}"
    host = offered[1]
    kinds = [kind for kind in offered if kind in HARDWARE_SIGNS]
    if "npu" in kinds and surrounding_simulator():
        return host, "started under the simulator"
    for kind in kinds:
        if sign := hardware_sign(kind):
            return kind, sign
    return host, f"no sign of {' or '.join(kinds)} hardware"


def worker_environment(device: str, simulator_defaults: Mapping[str, str]) -> dict[str, str]:
    surrounding = surrounding_simulator()
    if surrounding and "--shapes-only" in surrounding.command_prefix(os.environ):
        raise CannotRun("no suite can pass under acl-sim's --shapes-only, which makes values up")
    environment = without_launcher(os.environ)
    # Otherwise `import torch` loads torch_npu, which fails wherever CANN is missing.
    if device not in ("npu", "sim"):
        environment["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    if device != "sim":
        return environment
    simulator = find_simulator()
    if simulator is None:
        raise CannotRun("--device sim needs acl-sim: install it from packages/acl-sim")
    try:
        # Cases judge by results, as on a card, and some race on purpose. `--check` still wins.
        return simulator.activate(environment, {"check": "0", **simulator_defaults})
    except RuntimeError as error:
        raise CannotRun(str(error)) from None
