"""The options of `acl-sim run`, and the variables that carry them to the runtime."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from acl_sim.cann import DEFAULT_CANN, parse_cann
from acl_sim.check.suppressions import read_suppressions
from acl_sim.chips import (
    DEFAULT_CHIP,
    DEFAULT_DRIVER,
    GIB,
    MIB,
    context_bytes,
    find_chip,
    parse_driver,
)
from acl_sim.errors import SimulatorError
from acl_sim.faults import all_faults
from acl_sim.management.speeds import speed_variables

MAX_CARDS = 16
# Expandable segments reserve a card's whole memory for each stream, out of 128 TiB of addresses.
MAX_MEMORY = 256 * GIB
# Unlike ACL_SIM_CHECK, it is also set where nobody chose.
CHECKING_VARIABLE = "ACL_SIM_CHECKING"
SCHEDULES = ("lazy", "eager", "random")


def _whole_number(least: int, most: int) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(r"[0-9]{1,20}", text) or not least <= int(text) <= most:
            raise ValueError(f"{text!r} is not a whole number from {least} to {most}")
        return str(int(text))

    return parse


def _card_list(text: str) -> str:
    cards = [int(_whole_number(0, MAX_CARDS - 1)(word.strip())) for word in text.split(",")]
    if len(set(cards)) < len(cards):
        raise ValueError(f"{text!r} names a card twice")
    return ",".join(map(str, sorted(cards)))


def _size(text: str) -> str:
    match = re.fullmatch(
        r"([0-9]{1,20}(?:\.[0-9]+)?) ?(?:([KMGT])i?)?B?", text.strip(), re.IGNORECASE
    )
    if not match:
        raise ValueError(f"{text!r} is not a size such as 512M or 8GiB")
    size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
    if not 2 * MIB <= size <= MAX_MEMORY:
        raise ValueError(f"{text!r} is not between 2 MiB and {MAX_MEMORY // GIB} GiB")
    return str(size)


def _seconds(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text):
        raise ValueError(f"{text!r} is not a number of seconds below a million")
    return text


def _schedule(text: str) -> str:
    if text not in SCHEDULES:
        raise ValueError(f"{text!r} is not one of {', '.join(SCHEDULES)}")
    return text


def _clock(text: str) -> str:
    if text not in ("host", "modelled"):
        raise ValueError(f"{text!r} is neither host nor modelled")
    return text


def _files(text: str) -> str:
    paths = text.split(os.pathsep)
    for path in paths:
        if not os.path.isfile(path):
            raise ValueError(f"there is no file {path!r}")
    return os.pathsep.join(map(os.path.abspath, paths))


def _driver(text: str) -> str:
    parse_driver(text)
    return text.upper()


def _suppressions(text: str) -> str:
    read_suppressions(Path(text))
    return os.path.abspath(text)


def _fault(text: str) -> str:
    if text not in all_faults():
        raise ValueError(f"{text!r} is not a fault; `acl-sim faults` lists them")
    return text


def _real_compiler(text: str) -> str:
    value = _whole_number(0, 1)(text)
    if value == "1" and not (find_spec("ascendnpuir") and find_spec("triton")):
        raise ValueError(
            "it needs acl-sim's compiler extra: pip install './packages/acl-sim[compiler]'"
        )
    return value


@dataclass(frozen=True)
class Setting:
    name: str
    metavar: str | None
    """None for a switch."""
    parse: Callable[[str], str]
    help: str
    is_on_by_default: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def switches(self) -> dict[str, str]:
        """A switch's flag for each value."""
        off = {"0": f"--no-{self.flag.removeprefix('--')}"} if self.is_on_by_default else {}
        return {"1": self.flag, **off}

    @property
    def variable(self) -> str:
        return f"ACL_SIM_{self.name.upper()}"


SETTINGS = {
    setting.name: setting
    for setting in [
        Setting("soc", "NAME", lambda name: find_chip(name).name, f"the chip ({DEFAULT_CHIP})"),
        Setting("cards", "N", _whole_number(1, MAX_CARDS), "how many cards there are (1)"),
        Setting("given_cards", "A,B", _card_list, "be a container that was given only these cards"),
        Setting("memory", "SIZE", _size, "each card's memory, such as 512M (the chip's own)"),
        Setting("driver", "VERSION", _driver, f"the driver's version ({DEFAULT_DRIVER})"),
        Setting("cann", "VERSION", parse_cann, f"CANN's version ({DEFAULT_CANN})"),
        Setting("schedule", "|".join(SCHEDULES), _schedule, "when queued work runs (lazy)"),
        Setting("clock", "host|modelled", _clock, "the time that events record (host)"),
        Setting("seed", "N", _whole_number(0, 2**63 - 1), "seeds the random schedule (0)"),
        Setting(
            "check",
            None,
            _whole_number(0, 1),
            "report races, bad accesses and stuck waits (on)",
            is_on_by_default=True,
        ),
        Setting("patience", "S", _seconds, "seconds before a wait counts as stuck (5)"),
        Setting("suppress", "FILE", _suppressions, "findings that are accepted"),
        Setting("lenient", None, _whole_number(0, 1), "only warn of calls that a card refuses"),
        Setting(
            "shapes_only",
            None,
            _whole_number(0, 1),
            "leave out large floating-point work, and say whether the job would run and fit",
        ),
        Setting("operators", "FILE", _files, "add the operators of this Python file"),
        Setting(
            "real_compiler", None, _real_compiler, "check Triton kernels with the vendor's compiler"
        ),
        Setting("fault", "NAME", _fault, "plant a fault of `acl-sim faults`"),
        Setting("fault_card", "N", _whole_number(0, MAX_CARDS - 1), "on this card only"),
        Setting(
            "fault_peer", "N", _whole_number(0, MAX_CARDS - 1), "the far end of a bad link (1)"
        ),
    ]
}


def chosen_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The settings that someone chose. Defaults are left out, so that a suite can bring its own."""
    values = {name: environment.get(setting.variable) for name, setting in SETTINGS.items()}
    return {name: value for name, value in values.items() if value}


def is_checking(environment: Mapping[str, str]) -> bool:
    return environment.get(CHECKING_VARIABLE) == "1"


def is_shapes_only(environment: Mapping[str, str]) -> bool:
    return environment.get(SETTINGS["shapes_only"].variable) == "1"


def variables_for_options(
    given: Mapping[str, str], environment: Mapping[str, str]
) -> dict[str, str]:
    """For options that a user typed, over those around them. One with no effect is an error."""
    chosen = {**chosen_settings(environment), **given}
    for name in given.keys() & {"patience", "suppress"}:
        if chosen.setdefault("check", "1") == "0":
            raise SimulatorError(f"{SETTINGS[name].flag} has no effect with --no-check")
    return runtime_variables(chosen)


def runtime_variables(chosen: Mapping[str, str]) -> dict[str, str]:
    """What native/runtime/base/settings.cpp reads."""
    values = {name: _validate(name, text) for name, text in chosen.items()}
    places = _card_places(values)
    for name in ("fault_card", "fault_peer"):
        flag = SETTINGS[name].flag
        if name in values and "fault" not in values:
            raise SimulatorError(f"{flag} needs --fault")
        if int(values.get(name, 0)) >= len(places):
            raise SimulatorError(f"{flag}: there is no card {values[name]}; see --cards")
    if "fault" in values and values.get("shapes_only") == "1":
        raise SimulatorError("--fault cannot be combined with --shapes-only, which would hide it")
    driver = values.get("driver", DEFAULT_DRIVER)
    chip = find_chip(values.get("soc", DEFAULT_CHIP))
    memory = int(values.get("memory", chip.offered_bytes))
    return {
        **{SETTINGS[name].variable: value for name, value in values.items()},
        CHECKING_VARIABLE: values.get("check", "1"),
        **speed_variables(chip),
        "ACL_SIM_CARD_PLACES": ":".join(places),
        "ACL_SIM_CHIP_NAME": chip.name,
        "ACL_SIM_MEMORY_BYTES": str(memory),
        "ACL_SIM_INSTALLED_BYTES": values.get("memory", str(chip.memory_bytes)),
        "ACL_SIM_CONTEXT_BYTES": str(context_bytes(memory)),
        "ACL_SIM_CUBE_CORES": str(chip.cube_cores),
        "ACL_SIM_VECTOR_CORES": str(chip.vector_cores),
        "ACL_SIM_L2_BYTES": str(chip.l2_bytes),
        "ACL_SIM_STREAM_LIMIT": str(chip.stream_limit),
        "ACL_SIM_STREAM_ID_LIMIT": str(chip.stream_id_limit),
        "ACL_SIM_CHIP_FAMILY": chip.family,
        "ACL_SIM_DRIVER_VERSION": driver,
        "ACL_SIM_CANN_VERSION": values.get("cann", DEFAULT_CANN),
        "ACL_SIM_ABSENT_FEATURES": ":".join(chip.absent_features(driver)),
    }


def _card_places(values: Mapping[str, str]) -> list[str]:
    """The node's own number of each card that a process finds."""
    installed = [str(card) for card in range(int(values.get("cards", 1)))]
    given = values["given_cards"].split(",") if "given_cards" in values else installed
    if given[-1] not in installed:
        raise SimulatorError(f"--given-cards: there is no card {given[-1]}; see --cards")
    return given


def _validate(name: str, text: str) -> str:
    if name not in SETTINGS:
        raise SimulatorError(f"{name!r} is not a setting; choose from {', '.join(SETTINGS)}")
    try:
        return SETTINGS[name].parse(text)
    except ValueError as error:
        raise SimulatorError(f"{SETTINGS[name].flag}: {error}") from None
